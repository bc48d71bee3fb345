//! `wait`, which watches workloads, and asks for an explanation only once a cause has held for a while.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use itertools::Itertools;

use super::{
    awaited,
    driver::{self, Asked, Command},
    explain, subjects,
};
use crate::{
    analysis::{
        explain::{ExplainQuestion, Explanation, Scope, Subject},
        wait::{self, EachProgress, Progress, Stage, WaitOutcome, WaitQuestion},
    },
    cli::{Settings, WaitRequest},
    cluster::Cluster,
    error::{Error, Result, tell},
    findings::{Conclusion, Finding, Outcome},
    fixes::ExplanationFixes,
    model::Ref,
    report::{self, Answer, AutoscalerState, wait::Waited},
    source::{Source, Watching},
    words::typed_name,
};

/// The longest that the loop goes without looking at the clock.
const TICK: Duration = Duration::from_millis(500);
/// An explanation lists the cluster, so the pause after one that finds hope starts at the first and doubles up to the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(120));

pub fn run(request: WaitRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    let workloads = awaited::find(&mut source, &request.awaited)?;
    let mut waiter = Waiter {
        request: &request,
        started: Instant::now(),
        workloads,
        since: BTreeMap::new(),
        told: BTreeMap::new(),
        finished: BTreeMap::new(),
    };
    let mut watching = Watching::start(source, &waiter.workloads);
    let (mut pause, mut next_question, mut cluster) = (PAUSES.0, Instant::now(), watching.cluster());
    loop {
        let (progress, ripe) = waiter.look_at(&cluster)?;
        let failed = progress
            .iter()
            .filter(|(_, own)| own.stage == Stage::Failed)
            .map(|(name, _)| name.clone())
            .collect_vec();
        let unfinished =
            waiter.workloads.iter().filter(|name| !waiter.finished.contains_key(name)).cloned().collect_vec();
        if unfinished.is_empty() {
            let question =
                question(&cluster, &waiter.workloads, WaitOutcome::Finished, progress, &request.settings);
            return driver::run(watching.into_source(), question, &request.settings);
        }
        let is_late = request.timeout.is_some_and(|timeout| waiter.started.elapsed() >= timeout);
        let is_over = is_late || !failed.is_empty();
        if is_over || (!ripe.is_empty() && Instant::now() >= next_question) {
            match waiter.explain(&unfinished, progress, &failed, &ripe) {
                Ok((source, question, asked)) if is_over || question.outcome == WaitOutcome::Failed => {
                    return driver::report(source, question, asked, &request.settings);
                }
                Ok(_) => waiter.tell("that may yet pass by itself, so the wait goes on"),
                Err(error) if is_over => return Err(error),
                Err(error) => waiter.tell(&format!("the cause could not be looked into: {}", error.cause)),
            }
            (next_question, pause) = (Instant::now() + pause, (pause * 2).min(PAUSES.1));
        } else if waiter.since.is_empty() {
            (next_question, pause) = (Instant::now(), PAUSES.0);
        }
        watching.follow(TICK, |news| waiter.tell(news))?;
        cluster = watching.cluster();
    }
}

/// A workload, and one of its suspects.
type Blamed = (Ref, Ref);

struct Waiter<'a> {
    request: &'a WaitRequest,
    started: Instant,
    workloads: Vec<Ref>,
    /// When each of the present suspects became one.
    since: BTreeMap<Blamed, Instant>,
    /// By workload, what the lines so far have said of its present state.
    told: BTreeMap<Ref, Vec<String>>,
    /// What becomes of a workload after it has finished is no part of this wait.
    finished: BTreeMap<Ref, Progress>,
}

impl Waiter<'_> {
    fn tell(&self, news: &str) {
        let seconds = self.started.elapsed().as_secs();
        tell(&format!("{:>3}:{:02}  {news}", seconds / 60, seconds % 60));
    }

    /// Tells what has changed. Returns each workload's progress, and the suspects that have outlasted the patience.
    fn look_at(&mut self, cluster: &Cluster) -> Result<(EachProgress, Vec<Blamed>)> {
        let (mut all, mut ripe, earlier) = (Vec::new(), Vec::new(), std::mem::take(&mut self.since));
        for name in &self.workloads {
            if let Some(progress) = self.finished.get(name) {
                all.push((name.clone(), *progress));
                continue;
            }
            let was_told = self.told.remove(name).unwrap_or_default();
            let Some(workload) = cluster.workload(name) else {
                let cause = format!("{} was deleted during the wait", typed_name(name));
                return Err(Error::new(
                    cause,
                    "find out what deleted it, such as a rollback or a pruning apply",
                ));
            };
            let progress = Progress::of(workload);
            let suspects = if progress.stage == Stage::UnderWay {
                wait::suspects(cluster, workload)
            } else {
                Vec::new()
            };
            let mut lines = vec![format!("{} {}", typed_name(name), report::wait::progress(name, &progress))];
            let mut causes = BTreeSet::new();
            for suspect in suspects {
                let key = (name.clone(), suspect.object.clone());
                let since = earlier.get(&key).copied().unwrap_or_else(Instant::now);
                // Every new pod is missing or without a node for a moment.
                if since.elapsed() >= TICK && causes.insert(suspect.cause.clone()) {
                    lines.push(format!("{}: {}", typed_name(&suspect.object), suspect.cause));
                }
                ripe.extend(
                    (suspect.is_certain && since.elapsed() >= self.request.patience).then(|| key.clone()),
                );
                self.since.insert(key, since);
            }
            lines.iter().filter(|line| !was_told.contains(line)).for_each(|line| self.tell(line));
            self.told.insert(name.clone(), lines);
            self.finished.extend((progress.stage == Stage::Finished).then(|| (name.clone(), progress)));
            all.push((name.clone(), progress));
        }
        Ok((all, ripe))
    }

    /// Reads the cluster afresh, since only the workloads' own objects are watched.
    fn explain(
        &self,
        unfinished: &[Ref],
        progress: EachProgress,
        failed: &[Ref],
        ripe: &[Blamed],
    ) -> Result<(Source, WaitQuestion, Asked<Explanation>)> {
        let (mut source, settings) = (Source::open(&self.request.source)?, &self.request.settings);
        subjects::require_namespaces(&mut source, unfinished)?;
        let mut question = question(&source.cluster(), unfinished, WaitOutcome::TimedOut, progress, settings);
        let asked = driver::ask(&mut source, &mut question, settings)?;
        let is_hopeless = |(name, suspect): &&Blamed| {
            let workload = asked.cluster.workload(name);
            workload
                .is_some_and(|workload| wait::is_hopeless(&asked.cluster, &asked.answer, workload, suspect))
        };
        question.hopeless = failed
            .iter()
            .chain(ripe.iter().filter(is_hopeless).map(|(name, _)| name))
            .unique()
            .cloned()
            .collect();
        if !question.hopeless.is_empty() {
            question.outcome = WaitOutcome::Failed;
        }
        Ok((source, question, asked))
    }
}

fn question(
    cluster: &Cluster,
    names: &[Ref],
    outcome: WaitOutcome,
    progress: EachProgress,
    settings: &Settings,
) -> WaitQuestion {
    let subject = |name: &Ref| {
        cluster.workload(name).cloned().map_or_else(|| Subject::Owner(name.clone()), Subject::Workload)
    };
    let scope = Scope {
        namespace: progress.iter().map(|(name, _)| &name.namespace).all_equal_value().ok().cloned(),
        selector: None,
        subjects: names.iter().map(subject).collect(),
    };
    let explain = ExplainQuestion { scope, node: None, autoscaled: settings.what_if.autoscaled };
    WaitQuestion { explain, outcome, progress, hopeless: Vec::new() }
}

impl Command for WaitQuestion {
    type Fixes = ExplanationFixes;

    fn search_fixes(&self, asked: &Asked<Explanation>, settings: &Settings) -> (Self::Fixes, Vec<Finding>) {
        self.explain.search_fixes(asked, settings)
    }

    fn report<'a>(
        &'a self,
        asked: &'a Asked<Explanation>,
        fixes: &'a Self::Fixes,
        conclusion: &'a Conclusion,
        settings: &'a Settings,
    ) -> impl Answer + 'a {
        Waited {
            question: self,
            explained: explain::report(&self.explain, asked, fixes, &conclusion.entries, settings),
        }
    }

    fn autoscaler(&self, asked: &Asked<Explanation>) -> Option<AutoscalerState> {
        self.explain.autoscaler(asked)
    }
}
