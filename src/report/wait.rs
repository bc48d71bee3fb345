//! The report of `wait`, and its lines of progress.

use itertools::Itertools;
use serde::Serialize;

use super::{Answer, Block, Document, Explained, Figures};
use crate::{
    analysis::wait::{Progress, Stage, WaitOutcome, WaitQuestion},
    findings::{Finding, Mark},
    model::Ref,
    words::{count, sentence, truncated_list, typed_name},
};

const MAX_NAMED: usize = 5;

pub struct Waited<'a> {
    pub question: &'a WaitQuestion,
    pub explained: Explained<'a>,
}

#[derive(Serialize)]
struct Data<D> {
    outcome: WaitOutcome,
    #[serde(flatten)]
    explanation: D,
}

/// What follows a workload's name.
pub fn progress(workload: &Ref, Progress { stage, wanted, done, available, old }: &Progress) -> String {
    let pods = |n: i32, noun| count(n.max(0) as usize, noun);
    match (stage, workload.behaviour().runs_to_completion()) {
        (Stage::Unobserved, _) => "has a change that its controller has not seen yet".into(),
        (Stage::Finished, true) => "has completed".into(),
        (Stage::Finished, _) => "has rolled out".into(),
        (Stage::Failed, true) => "has failed".into(),
        (Stage::Failed, _) => "has passed its deadline".into(),
        (_, true) => format!("has {done} of {}", pods(*wanted, "completion")),
        _ if done >= wanted && *old > 0 => {
            format!("has all its new pods, and {} left", pods(*old, "old one"))
        }
        _ => format!("has {done} of {}, and {} available", pods(*wanted, "new pod"), pods(*available, "pod")),
    }
}

impl Answer for Waited<'_> {
    const TITLE: &'static str = "Rollout";

    fn figures(&self) -> Figures {
        self.explained.figures()
    }

    fn data(&self) -> impl Serialize {
        Data { outcome: self.question.outcome, explanation: self.explained.data() }
    }

    fn document(&self, warnings: &[&Finding], wide: bool) -> Document {
        let WaitQuestion { outcome, progress: all, hopeless, .. } = self.question;
        let told = |(name, so_far): &(Ref, Progress)| {
            format!("{} {}", self.explained.title(name), progress(name, so_far))
        };
        let mut document = Document::default();
        let headline = match (outcome, &all[..]) {
            (WaitOutcome::Finished, [only]) => format!("{}.", told(only)),
            (WaitOutcome::Finished, _) => format!("All {} workloads have finished.", all.len()),
            (WaitOutcome::Failed, _) => {
                format!(
                    "{} will not finish.",
                    truncated_list(hopeless.iter().map(|name| self.explained.title(name)), MAX_NAMED)
                )
            }
            (WaitOutcome::TimedOut, _) => "The time is up.".into(),
        };
        if *outcome == WaitOutcome::Finished {
            document.headline(Mark::Good, headline);
            return document;
        }
        document.headline(Mark::Bad, headline);
        let unfinished =
            all.iter().filter(|(name, so_far)| so_far.stage != Stage::Finished && !hopeless.contains(name));
        let unfinished = unfinished.map(told).collect_vec();
        if !unfinished.is_empty() {
            let more = (unfinished.len() > MAX_NAMED)
                .then(|| format!("{} more have not finished", unfinished.len() - MAX_NAMED));
            document.paragraph(sentence(&format!(
                "so far, {}",
                unfinished.into_iter().take(MAX_NAMED).chain(more).join("; ")
            )));
        }
        for (name, _) in all.iter().filter(|(name, _)| {
            self.explained.cluster.workload(name).is_some_and(|workload| workload.spec.paused)
        }) {
            let resume =
                self.explained.shell.kubectl(&name.namespace, &["rollout", "resume", &typed_name(name)]);
            document.paragraph(format!(
                "Deployment {} is paused. To go on: {}",
                name.name,
                resume.unwrap_or_default()
            ));
        }
        // That nothing is known to be wrong is no good news here.
        let explanation = self.explained.document(warnings, wide).0.into_iter();
        document.0.extend(explanation.filter(|block| !matches!(block, Block::Headline(Mark::Good, ..))));
        document
    }
}
