//! The table that leads a report on several workloads: a line for each, worst first.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Explained, pods::Section, text::Item};
use crate::{
    analysis::explain::{Explanation, Verdict, readiness},
    cluster::{Cluster, NodeSet, Scaling},
    findings::Mark,
    model::Ref,
    report::{
        brief::{self, BriefCause},
        document::{Document, OnPage},
    },
    scheduler,
    simulation::WaitingCause,
    sorting::OrderSlice,
    words::{self, count, truncated_list, typed_name},
};

/// Each row costs a search for fixes.
pub(super) const MAX_ROWS: usize = 18;

/// With more causes than this among what Kueue holds, like causes in different queues share a row.
const MAX_QUEUE_ROWS: usize = 12;

/// A workload or a bare pod, with the worst of what is wrong with it.
pub(super) struct Troubled<'a> {
    pub item: &'a Item<'a>,
    pub subject: &'a Ref,
    cause: BriefCause,
    ready: usize,
    wanted: usize,
    /// Its pods that wait, do not serve, or were never created.
    lacking: usize,
    /// Its cause is a dead node, which is told once for all its workloads.
    is_on_dead_node: bool,
}

/// Workloads that share a line. Never empty, and the first stands for the others.
pub(super) type Row<'a> = Vec<&'a Troubled<'a>>;

/// Worst first. `items` has the worst first too.
pub(super) fn troubled<'a>(report: &'a Explained<'a>, items: &'a [Item<'a>]) -> Vec<Troubled<'a>> {
    let (cluster, Explanation { workloads, unready, queued, .. }) = (report.cluster, report.found);
    let gists = queued.iter().map(|one| words::kueue::gist(&one.decision)).collect_vec();
    let names_queues = gists.iter().map(|(with_queue, _)| with_queue).unique().nth(MAX_QUEUE_ROWS).is_none();
    let by_subject = items.iter().into_group_map_by(|item| item.subject(report).clone());
    let all = by_subject.into_values().map(|of_subject| {
        let (item, subject) = (of_subject[0], of_subject[0].subject(report));
        let (mut waiting, mut uncreated) = (0, 0);
        for item in of_subject {
            match item {
                Item::Pods(section) if section.first().verdict == Verdict::Placed => {}
                Item::Pods(section) => waiting += section.pods.len(),
                Item::Refused(at) => uncreated += workloads[*at].missing,
                Item::Queued(at) => uncreated += queued[*at].missing,
                Item::Failing(at) => {
                    waiting += unready[*at].pods.iter().filter(|one| !one.is_replaced).count().max(1)
                }
            }
        }
        let (ready, wanted) = readiness(cluster, subject);
        let cause = match item {
            Item::Pods(section) => with_origin(report, subject, cause_of_pods(cluster, section)),
            Item::Failing(at) if unready[*at].failure.is_some() && !unready[*at].pods.is_empty() => {
                format!("rollout is stuck: {}", report.failing_gist(&unready[*at])).into()
            }
            Item::Failing(at) => report.failing_gist(&unready[*at]).into(),
            Item::Refused(at) => brief::of_refusals(cluster, &workloads[*at].pod, &workloads[*at].refusals),
            Item::Queued(at) if queued[*at].once_admitted.is_some() => {
                "can never start: once admitted, its pods would not run".to_owned().into()
            }
            Item::Queued(at) => {
                let (with_queue, shared) = gists[*at].clone();
                let with_queue = BriefCause::from(with_queue);
                if names_queues { with_queue } else { BriefCause { shared, ..with_queue } }
            }
        };
        let lacking = waiting + uncreated;
        let why = match item {
            Item::Pods(section) => section.first().waiting.as_ref(),
            Item::Failing(at) => unready[*at].telling_pods().first().map(|one| &one.why),
            Item::Refused(_) | Item::Queued(_) => None,
        };
        let is_on_dead_node = why.is_some_and(|why| why.cause.is_dead_node());
        // A rollout's new pods come on top of the replicas, and a CronJob between two runs has none.
        let wanted = if wanted == 0 { ready + lacking } else { wanted };
        Troubled { item, subject, cause, ready: ready.min(wanted), wanted, lacking, is_on_dead_node }
    });
    let mut all = all.collect_vec();
    all.order_by_cached_key(|one| {
        let Ref { namespace, name, kind, .. } = one.subject.clone();
        let percent = one.ready * 100 / one.wanted.max(1);
        // Those that Kueue holds keep their order, which is that of their lines.
        let in_queue = if let Item::Queued(at) = one.item { Some(*at) } else { None };
        let urgency = (one.item.mark(report) != Mark::Bad, one.ready > 0, one.can_wait(), percent, in_queue);
        (urgency, Reverse(one.lacking), namespace, name, kind)
    });
    all
}

/// Puts before the cause of a Pending pod what ended the pod that it replaces.
fn with_origin(report: &Explained, subject: &Ref, cause: BriefCause) -> BriefCause {
    let preempted = report.found.history.get(subject).and_then(|history| history.preempted.as_ref());
    let origin = preempted.map(|preempted| match &preempted.by {
        Some(by) => format!("preempted by {}", words::name_from("", by)),
        None => "preempted".into(),
    });
    let evicted = || {
        let mut pods = report.found.failing().filter(|one| one.owner == *subject).flat_map(|one| &one.pods);
        let evicted = pods.find(|one| matches!(one.why.cause, WaitingCause::Evicted))?;
        Some(words::waiting_in_brief(report.cluster, &evicted.pod, &evicted.why))
    };
    match origin.or_else(evicted) {
        Some(origin) => BriefCause { text: format!("{origin}; now {}", cause.text), ..cause },
        None => cause,
    }
}

/// A row for each workload, or for each cause where that would be too many.
pub(super) fn rows<'a>(troubled: &'a [Troubled<'a>], wide: bool) -> Vec<Row<'a>> {
    if wide {
        return troubled.iter().map(|one| vec![one]).collect();
    }
    let (mut rows, mut places) = (Vec::<Row>::new(), FxHashMap::default());
    for one in troubled {
        let is_shared =
            one.is_on_dead_node || matches!(one.item, Item::Queued(_)) || troubled.len() > MAX_ROWS;
        let at = if is_shared {
            *places.entry(one.cause.key(&one.subject.namespace)).or_insert(rows.len())
        } else {
            rows.len()
        };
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
        self.subject.behaviour().runs_once
            || matches!(self.item, Item::Queued(_))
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
            Item::Queued(at) => report.fixes.queued.get(at)?,
            Item::Failing(at) => report.fixes.failing.get(at)?,
        };
        fixes.found.iter().find(|fix| fix.risk.is_none()).map(|fix| brief::order(report.cluster, fix))
    }
}

/// The headline, and the first `shown` rows.
pub(super) fn render(report: &Explained, rows: &[Row], shown: usize, document: &mut Document) {
    let mut short = rows.iter().flatten().filter(|one| one.lacking > 0).collect_vec();
    let is_bad = short.iter().any(|one| one.item.mark(report) == Mark::Bad);
    short.retain(|one| !matches!(one.item, Item::Queued(_)));
    let down = match short.iter().filter(|one| one.ready == 0).count() {
        0 => String::new(),
        1 => ", and 1 has no ready pod at all".into(),
        n => format!(", and {n} have no ready pod at all"),
    };
    let totals = (!short.is_empty() || report.found.queued.is_empty()).then(|| {
        format!(
            "{} {} short of pods{down}.",
            count(short.len(), "workload"),
            if short.len() == 1 { "is" } else { "are" },
        )
    });
    let mark = if is_bad { Mark::Bad } else { Mark::Doubt };
    let mut sentences = totals.into_iter().chain(report.queue_totals());
    document.headline(mark, sentences.next().unwrap_or_default());
    sentences.for_each(|sentence| document.paragraph(sentence));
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
    if listed.iter().any(|row| row.len() > 1 && !row[0].is_on_dead_node)
        && together.crowded_out.is_empty()
        && together.helped > 0
    {
        let nodes = words::more_nodes(report.cluster, &together.nodes_needed);
        document.paragraph(format!("{} would run with {nodes}.", count(together.helped, "Pending pod")));
    }
}

fn cells(report: &Explained, row: &[&Troubled]) -> [String; 4] {
    let first = row[0];
    // A DaemonSet's many pods would hide how little is left of the first.
    let counted = if first.is_on_dead_node { &row[..1] } else { row };
    let (ready, wanted) =
        counted.iter().fold((0, 0), |(ready, wanted), one| (ready + one.ready, wanted + one.wanted));
    let (name, fix) = (first.name(report), first.first_fix(report));
    let (name, cause, fix) = match row.len() {
        1 => (name, &first.cause.text, fix),
        n => (
            format!("{name} and {} more", n - 1),
            &first.cause.shared,
            fix.map(|fix| if first.is_on_dead_node { fix } else { format!("for the first, {fix}") }),
        ),
    };
    [name, format!("{ready}/{wanted}"), cause.clone(), fix.unwrap_or_else(|| brief::NO_FIX.into())]
}

fn cause_of_pods(cluster: &Cluster, section: &Section) -> BriefCause {
    let found = section.first();
    let pod = &*found.pod;
    let text = match (found.verdict, &found.waiting) {
        (_, Some(waiting)) => Some(words::waiting_in_brief(cluster, pod, waiting)),
        _ if let Some(node) = found.unprepared_node() => Some(words::node_setup::lack(cluster, node)),
        (Verdict::Placed, _) => Some(format!("none: placed on {}", pod.node)),
        (Verdict::Gated, _) => Some(format!(
            "held by scheduling gate {}",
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
