//! The table that leads a report on several workloads: a line for each, worst first.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Explained, pods::Section, text::Item};
use crate::{
    analysis::explain::Verdict,
    cluster::{Cluster, NodeSet, Scaling},
    findings::Mark,
    model::{Kind, Ref},
    report::{
        brief::{self, BriefCause},
        document::{Document, OnPage},
    },
    scheduler,
    simulation::WaitingCause,
    words::{self, count, truncated_list, typed_name},
    workloads::controller,
};

/// Each row costs a search for fixes.
pub(super) const MAX_ROWS: usize = 18;

/// A workload or a bare pod, with the worst of what is wrong with it.
pub(super) struct Troubled<'a> {
    pub item: &'a Item<'a>,
    pub subject: &'a Ref,
    cause: BriefCause,
    ready: usize,
    wanted: usize,
    /// Its pods that wait, or were never created.
    lacking: usize,
}

/// Workloads that share a line. Never empty, and the first stands for the others.
pub(super) type Row<'a> = Vec<&'a Troubled<'a>>;

/// Worst first. `items` has the worst first too.
pub(super) fn troubled<'a>(report: &'a Explained<'a>, items: &'a [Item<'a>]) -> Vec<Troubled<'a>> {
    let (cluster, workloads) = (report.cluster, &report.found.workloads);
    let by_subject = items.iter().into_group_map_by(|item| item.subject(report).clone());
    let all = by_subject.into_values().map(|own| {
        let (item, subject) = (own[0], own[0].subject(report));
        let (mut waiting, mut uncreated) = (0, 0);
        for item in own {
            match item {
                Item::Pods(section) if section.first().verdict == Verdict::Placed => {}
                Item::Pods(section) => waiting += section.pods.len(),
                Item::Refused(at) => uncreated += workloads[*at].missing,
            }
        }
        let (ready, wanted) = readiness(cluster, subject, uncreated);
        let cause = match item {
            Item::Pods(section) => cause_of_pods(cluster, section),
            Item::Refused(at) => brief::of_refusals(cluster, &workloads[*at].pod, &workloads[*at].refusals),
        };
        let lacking = waiting + uncreated;
        Troubled { item, subject, cause, ready, wanted: wanted.max(ready + lacking), lacking }
    });
    let mut all = all.collect_vec();
    all.sort_by_cached_key(|one| {
        let Ref { namespace, name, kind, .. } = one.subject.clone();
        let percent = one.ready * 100 / one.wanted.max(1);
        let urgency = (one.item.mark() != Mark::Bad, one.ready > 0, one.can_wait(), percent);
        (urgency, Reverse(one.lacking), namespace, name, kind)
    });
    all
}

/// How many pods are ready, and how many there should be.
fn readiness(cluster: &Cluster, subject: &Ref, uncreated: usize) -> (usize, usize) {
    let pods = match cluster.pods.get(&subject.namespace, &subject.name) {
        Some(pod) if subject.kind == "Pod" => vec![pod],
        _ => cluster.active_pods_under(subject),
    };
    // A StatefulSet creates no pod after one that is stuck.
    let set = cluster.workload(subject).filter(|workload| workload.kind() == Kind::StatefulSet);
    let desired = set.map_or(0, |set| controller(set).desired_pods(cluster, set));
    (pods.iter().filter(|pod| pod.is_ready()).count(), desired.max(pods.len() + uncreated))
}

/// A row for each workload, or for each cause where that would be too many.
pub(super) fn rows<'a>(troubled: &'a [Troubled<'a>], wide: bool) -> Vec<Row<'a>> {
    if wide || troubled.len() <= MAX_ROWS {
        return troubled.iter().map(|one| vec![one]).collect();
    }
    let (mut rows, mut places) = (Vec::<Row>::new(), FxHashMap::default());
    for one in troubled {
        let key = one.cause.key(&one.subject.namespace);
        let at = *places.entry(key).or_insert(rows.len());
        match rows.get_mut(at) {
            Some(row) => row.push(one),
            None => rows.push(vec![one]),
        }
    }
    rows
}

impl Troubled<'_> {
    /// Batch work and placeholders are made to queue.
    fn can_wait(&self) -> bool {
        matches!(self.subject.known_kind(), Some(Kind::Job | Kind::CronJob))
            || matches!(self.item, Item::Pods(section) if section.first().pod.spec.priority() < 0)
    }

    fn name(&self, report: &Explained) -> String {
        match report.scope.namespace {
            Some(_) => typed_name(self.subject),
            None => words::name_from("", self.subject),
        }
    }

    fn first_fix(&self, report: &Explained) -> Option<String> {
        let fixes = match self.item {
            Item::Pods(section) => {
                let mut decisions =
                    section.pods.iter().filter_map(|one| report.cluster.scaling_for(&one.pod));
                let is_due = section.first().scale_up.as_ref().is_some_and(|answer| answer.node.is_some());
                if is_due || decisions.any(|decision| decision.scaling == Scaling::Provisioning) {
                    return Some("wait: a node is coming".into());
                }
                report.pod_fixes(section.first())?
            }
            Item::Refused(at) => report.fixes.workloads.get(at)?,
        };
        fixes.found.iter().find(|fix| fix.risk.is_none()).map(brief::order)
    }
}

/// The headline, and the first `shown` rows.
pub(super) fn render(report: &Explained, rows: &[Row], shown: usize, document: &mut Document) {
    let short = rows.iter().flatten().filter(|one| one.lacking > 0).collect_vec();
    let down = match short.iter().filter(|one| one.ready == 0).count() {
        0 => String::new(),
        1 => " 1 has none running.".into(),
        n => format!(" {n} have none running."),
    };
    let is_bad = short.iter().any(|one| one.item.mark() == Mark::Bad);
    document.headline(
        if is_bad { Mark::Bad } else { Mark::Doubt },
        format!(
            "{} {} short of {}.{down}",
            count(short.len(), "workload"),
            if short.len() == 1 { "is" } else { "are" },
            count(short.iter().map(|one| one.lacking).sum(), "pod")
        ),
    );
    let (listed, unlisted) = rows.split_at(shown.min(rows.len()));
    let workloads = listed.iter().map(|row| row[0].subject.clone()).collect();
    document.table_with(
        OnPage::Linked(workloads),
        ["WORKLOAD", "READY", "CAUSE", "FIRST FIX"],
        listed.iter().map(|row| cells(report, row)),
    );
    if !unlisted.is_empty() {
        let names = unlisted.iter().flatten().map(|one| one.name(report));
        document.paragraph(format!("Not listed: {}.", truncated_list(names, 3)));
    }
    let together = &report.found.together;
    if listed.iter().any(|row| row.len() > 1) && together.crowded_out.is_empty() && together.helped > 0 {
        let nodes = words::more_nodes(report.cluster, &together.nodes_needed);
        document.paragraph(format!("{} would run with {nodes}.", count(together.helped, "Pending pod")));
    }
}

fn cells(report: &Explained, row: &[&Troubled]) -> [String; 4] {
    let first = row[0];
    let (ready, wanted) =
        row.iter().fold((0, 0), |(ready, wanted), one| (ready + one.ready, wanted + one.wanted));
    let (name, fix) = (first.name(report), first.first_fix(report));
    let (name, cause, fix) = match row.len() {
        1 => (name, &first.cause.text, fix),
        n => (
            format!("{name} +{} more", n - 1),
            &first.cause.shared,
            fix.map(|fix| format!("for the first, {fix}")),
        ),
    };
    [name, format!("{ready}/{wanted}"), cause.clone(), fix.unwrap_or_else(|| "-".into())]
}

fn cause_of_pods(cluster: &Cluster, section: &Section) -> BriefCause {
    let found = section.first();
    let pod = &*found.pod;
    let text = match (found.verdict, &found.waiting) {
        (_, Some(waiting)) => match &waiting.cause {
            WaitingCause::Image { image, .. } => Some(format!("cannot pull {image}")),
            WaitingCause::Provisioning { provisioner: Some(name), .. } => {
                Some(format!("no volume from provisioner {name}"))
            }
            WaitingCause::NodeDown(_) => Some(format!("its node {} is not Ready", pod.node)),
            _ => None,
        },
        (Verdict::Placed, _) => Some(format!("none: placed on {}", pod.node)),
        (Verdict::Gated, _) => Some(format!(
            "gate {}",
            truncated_list(pod.spec.scheduling_gates.iter().map(|gate| &gate.name), 1)
        )),
        (Verdict::Blocked, _) => {
            let barred = found.fit.as_ref().filter(|fit| fit.feasible.is_empty());
            if let Some(cause) =
                barred.and_then(|fit| brief::of_nodes(cluster, pod, &fit.groups, found.scale_up.as_deref()))
            {
                return cause;
            }
            if let Some(reason) = found.claim_problems.first() {
                return words::blocker(cluster, pod, &NodeSet::default(), reason).into();
            }
            found
                .observed
                .as_ref()
                .map(|said| format!("scheduler: {}", scheduler::without_frame(&said.message)))
        }
        _ => None,
    };
    text.unwrap_or_else(|| section.gist()).trim_end_matches('.').to_owned().into()
}
