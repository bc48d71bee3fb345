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
        wait::{self, Blamed, EachProgress, Patience, Progress, Stage, WaitOutcome, WaitQuestion},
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
/// An explanation lists the whole cluster, so the pause after each one that lets the wait go on doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

pub fn run(request: WaitRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    let workloads = awaited::find(&mut source, &request.awaited)?;
    let mut waiter = Waiter {
        request: &request,
        started: Instant::now(),
        workloads,
        patience: Patience::new(request.patience),
        told: BTreeSet::new(),
        finished: BTreeMap::new(),
    };
    let mut watching = Watching::start(source, &waiter.workloads);
    let (mut pause, mut next_question, mut cluster) = (FIRST_PAUSE, Instant::now(), watching.cluster());
    loop {
        let (progress, outlasting) = waiter.look_at(&cluster)?;
        let failed = progress
            .iter()
            .filter(|(_, so_far)| so_far.stage == Stage::Failed)
            .map(|(name, _)| name.clone())
            .collect_vec();
        let unfinished =
            waiter.workloads.iter().filter(|name| !waiter.finished.contains_key(name)).cloned().collect_vec();
        if unfinished.is_empty() {
            let question = question(&cluster, &waiter.workloads, WaitOutcome::Finished, progress);
            return driver::run(watching.into_source(), question, &request.settings);
        }
        let is_late = request.timeout.is_some_and(|timeout| waiter.started.elapsed() >= timeout);
        let is_over = is_late || !failed.is_empty();
        if is_over || (!outlasting.is_empty() && Instant::now() >= next_question) {
            match waiter.explain(&unfinished, progress, &failed, &outlasting) {
                Ok((source, question, asked)) if is_over || question.outcome == WaitOutcome::Failed => {
                    return driver::report(source, question, asked, &request.settings);
                }
                Ok(_) => waiter.tell("that may yet pass by itself, so the wait goes on"),
                Err(error) if is_over => return Err(error),
                Err(error) => waiter.tell(&format!("the cause could not be looked into: {}", error.cause)),
            }
            (next_question, pause) = (Instant::now() + pause, (pause * 2).min(LONGEST_PAUSE));
        } else if !waiter.patience.has_suspects() {
            (next_question, pause) = (Instant::now(), FIRST_PAUSE);
        }
        watching.follow(TICK, |news| waiter.tell(news))?;
        cluster = watching.cluster();
    }
}

struct Waiter<'a> {
    request: &'a WaitRequest,
    started: Instant,
    workloads: Vec<Ref>,
    patience: Patience,
    /// The lines that tell the present state, each with its workload.
    told: BTreeSet<(Ref, String)>,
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
        let (mut all, mut suspects, mut is_any_moving) = (Vec::new(), Vec::new(), false);
        for name in &self.workloads {
            if let Some(progress) = self.finished.get(name) {
                all.push((name.clone(), *progress));
                continue;
            }
            let Some(workload) = cluster.workload(name) else {
                let cause = format!("{} was deleted during the wait", typed_name(name));
                return Err(Error::new(
                    cause,
                    "find out what deleted it, such as a rollback or a pruning apply",
                ));
            };
            let progress = Progress::of(workload);
            let its_suspects = if progress.stage == Stage::UnderWay {
                wait::suspects(cluster, workload)
            } else {
                Vec::new()
            };
            is_any_moving |= progress.stage != Stage::Finished && its_suspects.is_empty();
            self.finished.extend((progress.stage == Stage::Finished).then(|| (name.clone(), progress)));
            suspects.extend(its_suspects.into_iter().map(|suspect| (name.clone(), suspect)));
            all.push((name.clone(), progress));
        }
        let now = self.started.elapsed();
        let outlasting = self.patience.update(now, &suspects, is_any_moving);

        // Every new pod is missing or without a node for a moment.
        suspects.retain(|(name, suspect)| {
            self.patience.first_seen(name, suspect).is_some_and(|time| now - time >= TICK)
        });
        let causes = suspects.iter().unique_by(|(name, suspect)| (name, &suspect.cause));
        let causes = causes
            .map(|(name, suspect)| (name, format!("{}: {}", typed_name(&suspect.object), suspect.cause)));
        let states = all.iter().map(|(name, so_far)| {
            (name, format!("{} {}", typed_name(name), report::wait::progress(name, so_far)))
        });
        let lines = states.chain(causes).map(|(name, line)| (name.clone(), line)).collect_vec();
        lines.iter().filter(|line| !self.told.contains(line)).for_each(|(_, line)| self.tell(line));
        self.told = lines.into_iter().collect();
        Ok((all, outlasting))
    }

    /// Reads the cluster afresh, since only the workloads' own objects are watched.
    fn explain(
        &self,
        unfinished: &[Ref],
        progress: EachProgress,
        failed: &[Ref],
        outlasting: &[Blamed],
    ) -> Result<(Source, WaitQuestion, Asked<Explanation>)> {
        let (mut source, settings) = (Source::open(&self.request.source)?, &self.request.settings);
        subjects::require_namespaces(&mut source, unfinished)?;
        let mut question = question(&source.cluster(), unfinished, WaitOutcome::TimedOut, progress);
        let asked = driver::ask(&mut source, &mut question, settings)?;
        let is_hopeless = |(name, suspect): &&Blamed| {
            let workload = asked.cluster.workload(name);
            workload
                .is_some_and(|workload| wait::is_hopeless(&asked.cluster, &asked.answer, workload, suspect))
        };
        question.hopeless = failed
            .iter()
            .chain(outlasting.iter().filter(is_hopeless).map(|(name, _)| name))
            .unique()
            .cloned()
            .collect();
        if !question.hopeless.is_empty() {
            question.outcome = WaitOutcome::Failed;
        }
        Ok((source, question, asked))
    }
}

fn question(cluster: &Cluster, names: &[Ref], outcome: WaitOutcome, progress: EachProgress) -> WaitQuestion {
    let subject = |name: &Ref| {
        cluster.workload(name).cloned().map_or_else(|| Subject::Owner(name.clone()), Subject::Workload)
    };
    let scope = Scope {
        namespace: progress.iter().map(|(name, _)| &name.namespace).all_equal_value().ok().cloned(),
        selector: None,
        subjects: names.iter().map(subject).collect(),
    };
    let explain = ExplainQuestion { scope, node: None };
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
