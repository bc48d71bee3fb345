//! The report for people: what is shown, and in which order.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    DrainReport, capacity, destination, full_name, pod_name,
    problems::{LOST_FOR_GOOD, Problem, Rows},
};
use crate::{
    analysis::drain::{Disruption, DrainStep, Pace, PodOutcome, Stay, Verdict},
    escape::{self, BREAK},
    findings::{Code, Finding},
    fixes::{Action, EmptiedZones},
    model::{Effect, Taint, UNREACHABLE},
    parallel,
    report::{
        autoscaler,
        document::{Document, OnPage},
        fixes, outage_names, terminal,
    },
    simulation::ScaleUpVerdict,
    sorting::Ordered,
    words::{self, count, duration, truncated_list},
};

/// How many rows of each kind are shown before `-o wide` is needed.
const MAX_PROBLEMS: usize = 5;
const MAX_WARNINGS_PER_CODE: usize = 3;
const MAX_MOVES: usize = 5;
const MAX_INTERVENTIONS: usize = 3;
const MAX_BARS: usize = 3;
const MAX_STEP_NAMES: usize = 6;
/// The lines that problems may take, at about this many characters of cause a line.
const MAX_PROBLEM_LINES: usize = 14;
const MAX_CAUSE_LINES: usize = 3;
const CAUSE_WIDTH: usize = 55;

/// What is shown. Each level gives up more than the one before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Detail {
    Everything,
    Usual,
    NoMoves,
    FewWarnings,
    OneFix,
    TwoProblems,
    Least,
}

pub(super) fn of(report: &DrainReport, warnings: &[&Finding], wide: bool) -> Document {
    let problems = &Problems::of(report, wide);
    if wide {
        return compose(report, problems, warnings, Detail::Everything);
    }
    let tries = [
        Detail::Usual,
        Detail::NoMoves,
        Detail::FewWarnings,
        Detail::OneFix,
        Detail::TwoProblems,
        Detail::Least,
    ];
    terminal::first_that_fits(tries.into_iter().map(|detail| compose(report, problems, warnings, detail)))
}

/// Worded once for all levels of detail.
struct Problems {
    /// The worst, and as many as any level shows.
    first: Vec<Problem>,
    count: usize,
    rows: Rows,
}

impl Problems {
    fn of(report: &DrainReport, wide: bool) -> Self {
        let worded = |rows| {
            let all = report.problems(rows);
            let (count, most) = (all.len(), if wide { usize::MAX } else { MAX_PROBLEMS + 1 });
            Self { first: all.take(most).map(|word| word()).collect(), count, rows }
        };
        let by_workload = worded(Rows::ByWorkload);
        if wide || by_workload.count <= by_workload.fitting() + 1 {
            by_workload
        } else {
            worded(Rows::ByCause)
        }
    }

    /// How many fit the screen: few, where their causes are long.
    fn fitting(&self) -> usize {
        let mut lines = 0;
        let fit = self.first.iter().take(MAX_PROBLEMS).take_while(|(_, [_, cause])| {
            lines += escape::lines(cause).map(|line| line.len().div_ceil(CAUSE_WIDTH)).sum::<usize>();
            lines <= MAX_PROBLEM_LINES
        });
        fit.count().max(1)
    }
}

fn compose(report: &DrainReport, problems: &Problems, warnings: &[&Finding], detail: Detail) -> Document {
    let wide = detail == Detail::Everything;
    let limit = |rows| if wide { usize::MAX } else { rows };
    let mut document = Document::default();
    let (mark, headline) = report.headline();
    document.headline(mark, headline);
    report.tally().into_iter().for_each(|tally| document.paragraph(tally));
    let is_each = matches!(report.plan.pace, Pace::Each(_));
    if report.plan.pace != Pace::AtOnce && (is_each || detail < Detail::FewWarnings) {
        let names = if detail < Detail::FewWarnings { limit(MAX_STEP_NAMES) } else { 2 };
        document.table(["RESULT", if is_each { "COUNT" } else { "BATCHES" }, "WHICH"], steps(report, names));
    }
    document.table(["MISSING FLAG", "WHAT IT DOES"], report.refusals(wide));

    let shown = match detail {
        Detail::Everything => usize::MAX,
        Detail::TwoProblems => problems.fitting().min(2),
        // A survey's table counts both the nodes that block and those that strand pods, so each gets a cause.
        Detail::Least if is_each => problems.first.iter().take(2).map(|(title, _)| title).dedup().count(),
        Detail::Least => 1,
        _ => problems.fitting(),
    };
    let shown = if problems.count <= shown.saturating_add(1) && detail < Detail::TwoProblems {
        problems.count
    } else {
        shown
    };
    let most_lines = if detail < Detail::OneFix { usize::MAX } else { MAX_CAUSE_LINES };
    for alike in problems.first[..shown.min(problems.first.len())].chunk_by(|one, next| one.0 == next.0) {
        let row = |(_, [subject, cause]): &Problem| {
            [subject.clone(), escape::lines(cause).take(most_lines).join(BREAK.as_str())]
        };
        document.table([alike[0].0, "BECAUSE"], alike.iter().map(row));
    }
    render_warnings(&mut document, warnings, detail);

    if wide {
        document.table_with(
            OnPage::Folded("What becomes of each pod"),
            ["POD", "NODE", "OUTCOME", "DETAIL"],
            every_pod(report),
        );
    } else if detail == Detail::Usual && !matches!(report.plan.pace, Pace::Each(_)) {
        document.table(["MOVES", "PODS", "LIKELY TO"], moves(report));
    }
    if let (Pace::AtOnce, [step]) = (&report.plan.pace, &report.found.steps[..])
        && detail < Detail::FewWarnings
    {
        let rows = capacity::rows(report.cluster, step).take(limit(MAX_BARS));
        document.table_with(
            OnPage::Folded("The load on the remaining nodes"),
            ["NODE", "CPU REQUESTED", "MEMORY REQUESTED"],
            rows,
        );
    }
    let interventions = report
        .found
        .results()
        .filter(|_| !is_each || detail < Detail::Least)
        .filter_map(|one| Some(words::intervention(&one.pod, one.intervention.as_ref()?)));
    let interventions =
        capped(interventions.unique().collect_vec().into_iter(), limit(MAX_INTERVENTIONS), |line| [line]);
    let adds_nodes = report.fixes.found.first().is_some_and(|fix| {
        fix.risk.is_none() && fix.steps.iter().any(|step| matches!(step.action, Action::AddNodes(_)))
    });
    let notes = interventions
        .into_iter()
        .flatten()
        .chain(timing(report).into_iter().filter(|_| detail < Detail::Least))
        .chain(shortage(report).filter(|_| wide || !adds_nodes || report.cluster.autoscaler().is_some()))
        .join(BREAK.as_str());
    if !notes.is_empty() {
        document.paragraph(notes);
    }
    let offered = if detail < Detail::OneFix { usize::MAX } else { 1 };
    fixes::render(&mut document, report.fixes().into_iter().take(offered), wide);
    if shown < problems.count {
        let rest = problems.count - shown;
        let lost = report.found.results().filter(|one| matches!(one.outcome, PodOutcome::Lost)).count();
        let hides_a_loss =
            lost > 0 && problems.first.iter().take(shown).all(|(title, _)| *title != LOST_FOR_GOOD);
        document.paragraph(format!(
            "{} {} not shown{}. To see everything, add -o wide.",
            count(rest, "more problem"),
            if rest == 1 { "is" } else { "are" },
            if hides_a_loss {
                format!(", including {} lost for good", count(lost, "pod"))
            } else {
                String::new()
            }
        ));
    } else if !wide
        && (problems.rows == Rows::ByCause
            || detail > Detail::Usual
            || warnings.len() > MAX_WARNINGS_PER_CODE + 1)
    {
        document.paragraph("To see everything, add -o wide.");
    }
    document
}

fn render_warnings(document: &mut Document, warnings: &[&Finding], detail: Detail) {
    let most = match detail {
        Detail::Everything => usize::MAX,
        Detail::Usual | Detail::NoMoves => MAX_WARNINGS_PER_CODE,
        _ => 1,
    };
    // Pods that wait are among the problems, with their cause.
    let warnings = warnings.iter().copied().filter(|warning| warning.code != Code::Waits);
    let (outages, others): (Vec<_>, Vec<_>) = warnings.partition(|warning| warning.code == Code::Outage);
    if most == 1 && outages.len() > 1 {
        let names = outage_names(&outages);
        document.table(["OUTAGES"], [[format!("{names} would have no ready pod until a new one starts")]]);
    } else {
        document.table(["OUTAGES"], capped(outages.iter(), most, |warning| [warning.message.clone()]));
    }
    // Warnings of what is lost for good come first, so that every level of detail shows at least one of each code.
    let loses_work = |alike: &&[&Finding]| matches!(alike[0].code, Code::EmptyDir | Code::JobFails);
    let mut by_code = others
        .chunk_by(|one, next| one.code == next.code)
        .ordered_by_key(|alike| !loses_work(alike))
        .collect_vec();
    let left_out =
        by_code.split_off(by_code.len().min(if detail == Detail::Least { 2 } else { usize::MAX })).concat();
    let more = (!left_out.is_empty()).then(|| [format!("and {} more", left_out.len())]);
    let row = |warning: &&Finding| [format!("{} ({})", warning.message, warning.code)];
    document.table(
        ["WARNINGS"],
        by_code.into_iter().flat_map(|alike| capped(alike.iter(), most, row)).chain(more),
    );
}

/// The first rows, then one that counts the others.
fn capped<T, const N: usize>(
    items: impl ExactSizeIterator<Item = T>,
    limit: usize,
    row: impl Fn(T) -> [String; N],
) -> Vec<[String; N]> {
    let left_out = items.len().checked_sub(limit).filter(|n| *n > 1);
    let mut rows = items.take(left_out.map_or(usize::MAX, |_| limit)).map(row).collect_vec();
    rows.extend(left_out.map(|n| {
        std::array::from_fn(|at| if at == N - 1 { format!("and {n} more") } else { String::new() })
    }));
    rows
}

/// The steps by how they end, the best first.
fn steps(report: &DrainReport, limit: usize) -> Vec<[String; 3]> {
    let is_unsure = report.is_inconclusive;
    let ending = |step: &DrainStep| match step.verdict_with_flags() {
        Verdict::Completes if is_unsure => (0, "unknown"),
        Verdict::Completes if !step.outages.is_empty() => (2, "finishes, with an outage"),
        Verdict::Completes if step.results().any(|one| matches!(one.outcome, PodOutcome::Waits(..))) => {
            (1, "pods wait")
        }
        Verdict::Completes => (0, "safe"),
        Verdict::Strands => (3, "pods do not run again"),
        Verdict::Blocked | Verdict::Refused => (4, "does not finish"),
    };
    let name = |step: &DrainStep| match &step.domain {
        Some(domain) => domain.to_string(),
        None => {
            let names = step.nodes.iter().map(|node| report.cluster.node_name(*node)).collect_vec();
            match &names[..] {
                [first, .., last] if names.len() > limit / 2 => format!("{first} … {last}"),
                _ => names.iter().join(" + "),
            }
        }
    };
    let alike = report.found.steps.iter().into_group_map_by(|step| ending(step));
    let rows = alike.into_iter().ordered_by_key(|(ending, _)| *ending).map(|((_, ending), steps)| {
        [ending.into(), steps.len().to_string(), truncated_list(steps.into_iter().map(name), limit)]
    });
    rows.collect()
}

/// By workload, the largest first.
fn moves<'a>(report: &DrainReport<'a>) -> Vec<[String; 3]> {
    let moved_in = |step: &'a DrainStep| {
        let moved = step.results().filter(|one| matches!(one.outcome, PodOutcome::Moves(_)));
        moved.map(|one| (report.workload(&one.pod), &one.outcome)).collect_vec()
    };
    let mut by_workload = FxHashMap::<_, Vec<_>>::default();
    for (workload, outcome) in parallel::map_if_many(&report.found.steps, moved_in).into_iter().flatten() {
        by_workload.entry(workload).or_default().push(outcome);
    }
    let largest = by_workload.into_iter().ordered_by(|(one, own), (other, theirs)| {
        (Reverse(own.len()), one).cmp(&(Reverse(theirs.len()), other))
    });
    capped(largest, MAX_MOVES, |(workload, outcomes)| {
        let nodes = outcomes.iter().copied().filter_map(destination).unique().ordered();
        [full_name(&workload), outcomes.len().to_string(), truncated_list(nodes, 3)]
    })
}

fn every_pod(report: &DrainReport) -> Vec<[String; 4]> {
    let results = report.found.steps.iter().flat_map(|step| step.results().map(move |one| (step, one)));
    let rows = results
        .filter(|(_, one)| !matches!(one.outcome, PodOutcome::Stays(Stay::DaemonSet | Stay::Mirror)))
        .map(|(step, one)| {
            let detail = match one.outcome {
                PodOutcome::Blocked(_) | PodOutcome::Pending(_) | PodOutcome::Waits(..) => "see above".into(),
                _ => report.outcome_text(step, one),
            };
            [pod_name(&one.pod), one.pod.node.to_string(), one.outcome.name().into(), detail]
        });
    rows.collect()
}

fn timing(report: &DrainReport) -> Vec<String> {
    let DrainReport { plan, found, .. } = *report;
    let delays = |taint: &Taint| {
        let delayed = found.delayed_by(taint);
        let (soonest, latest) = (duration(delayed.first()?.0), duration(delayed.last()?.0));
        let span = if soonest == latest { latest } else { format!("{soonest} to {latest}") };
        Some((span, delayed.into_iter().map(|(_, pod)| pod).collect_vec()))
    };
    match &plan.event {
        Disruption::Drain
            if matches!(plan.pace, Pace::Each(_)) || found.verdict_with_flags() == Verdict::Blocked =>
        {
            Vec::new()
        }
        Disruption::Drain => {
            let longest = found.longest_grace(plan).filter(|(seconds, _)| *seconds > 0);
            let each = if plan.nodes.len() > 1 { " a node" } else { "" };
            Vec::from_iter(longest.map(|(seconds, pod)| {
                let (time, name) = (duration(seconds), report.workload_names([pod]));
                format!("Allow at least {time}{each}: that is the longest grace period, of {name}.")
            }))
        }
        Disruption::Taint(taint) if taint.effect == Effect::NoExecute => {
            let late = delays(taint).map(|(span, pods)| {
                let (how_many, names) = (count(pods.len(), "pod"), report.workload_names(pods));
                format!("tolerationSeconds keeps {how_many} of {names} there for {span}.")
            });
            let rule = "NoExecute ignores disruption budgets. Pods do not come back when the taint is lifted, \
                        short of a kubectl rollout restart.";
            late.into_iter().chain([rule.into()]).collect()
        }
        Disruption::Taint(taint) => vec![format!(
            "{} evicts nothing. Pods that start elsewhere meanwhile do not come back when the taint is lifted, \
             short of a kubectl rollout restart.",
            taint.effect
        )],
        Disruption::Outage => {
            let more = delays(&Taint::new(UNREACHABLE, Effect::NoExecute))
                .filter(|_| !report.found.results().any(|result| result.outcome.is_never_evicted()))
                .map(|(span, _)| format!(", and pods are evicted {span} after that (tolerationSeconds)"));
            vec![format!("A silent node is noticed within a minute{}.", more.unwrap_or_default())]
        }
    }
}

fn shortage(DrainReport { cluster, plan, found, .. }: &DrainReport) -> Option<String> {
    if !found.is_short_of_nodes() {
        return None;
    }
    let mut answers = found.results().filter_map(|one| one.outcome.stuck()?.scale_up());
    let may_grow = answers.any(|answer| answer.verdict() != ScaleUpVerdict::No);
    let helper = cluster.autoscaler().filter(|_| may_grow).map(|present| {
        format!(" {} runs here; --autoscaled assumes that it adds them.", autoscaler::name(present))
    });
    let emptied = EmptiedZones::of(cluster, plan);
    let nodes = if found
        .nodes_needed
        .keys()
        .filter_map(|template| template.like)
        .any(|like| emptied.hold(cluster, like))
    {
        let more = count(found.nodes_needed.values().sum(), "more node");
        format!("about {more} in the remaining zones")
    } else {
        words::more_nodes(cluster, &found.nodes_needed)
    };
    let need = if found.may_need_more { "need at least" } else { "would have it with" };
    let nodes = nodes.strip_prefix("about ").filter(|_| found.may_need_more).unwrap_or(&nodes);
    Some(format!("The pods that lack only room {need} {nodes}.{}", helper.unwrap_or_default()))
}
