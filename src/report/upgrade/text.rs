//! The report for people: what is shown, and in which order.

use itertools::{Either, Itertools};
use rustc_hash::FxHashSet;

use super::{UpgradeReport, cause, held, runbook};
use crate::{
    analysis::{
        drain::{PodOutcome, Verdict},
        upgrade::{
            ASSUMED_START, DownCause, Obstacle, ObstacleKind, PoolOutcome, Upgrade, span,
            upgraders::ShutBudget, waits_for_wave,
        },
    },
    cluster::Cluster,
    escape::{self, BREAK},
    findings::{Code, Finding, Mark},
    report::{
        document::{Document, Instruction},
        render_warnings, terminal,
    },
    sorting::Ordered,
    words::{self, count, first_line, name_from, truncated_list},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    Screen,
    /// A page or two, with the runbook.
    Ticket,
    Whole,
}

const MOST_ROWS_ON_SCREEN: usize = 6;
const MOST_ROWS_IN_TICKET: usize = 15;

pub(super) fn of(report: &UpgradeReport, warnings: &[&Finding], length: Length) -> Document {
    let warnings = warnings_to_show(report, warnings);
    let with_rows = |rows| compose(report, &warnings, length, rows);
    match length {
        Length::Screen => terminal::first_that_fits((2..=MOST_ROWS_ON_SCREEN).rev().map(with_rows)),
        Length::Ticket => with_rows(MOST_ROWS_IN_TICKET),
        Length::Whole => with_rows(usize::MAX),
    }
}

/// No list has more than `rows` entries, but for the pools and the fixes.
fn compose(report: &UpgradeReport, warnings: &[Finding], length: Length, rows: usize) -> Document {
    let (cluster, fixed) = report.once_fixed();
    let is_brief = length == Length::Screen;
    let brief = |text: String| if is_brief { first_line(&text) } else { text };
    let mut document = Document::default();
    let mark = if report.found.verdict() == Verdict::Completes { Mark::Good } else { Mark::Bad };
    let (verdict, sequel) = headline(report);
    document.headline(mark, verdict);
    if !sequel.is_empty() {
        document.paragraph(sequel.trim_start());
    }

    let pools = report.found.pools.iter().map(|today| {
        let then = fixed
            .pools
            .iter()
            .find(|later| later.pool.name == today.pool.name && later.pool.upgrader == today.pool.upgrader);
        let (pool, then) = (&today.pool, then.unwrap_or(today));
        let nodes = match then.pool.nodes.len().saturating_sub(pool.nodes.len()) {
            0 => pool.nodes.len().to_string(),
            added => format!("{} + {added} new", pool.nodes.len()),
        };
        [pool.name.to_string(), nodes, pool.upgrader.title.into(), outlook(today), fastest(then)]
    });
    let last = if report.fixes.steps.is_empty() { "FASTEST SAFE PACE" } else { "SAFE PACE, ONCE FIXED" };
    document.table(["POOL", "NODES", "UPGRADER", "AT TODAY'S PACE", last], pools);

    let fixes = report.fixes.steps.iter().map(|step| {
        let (fix, name) = (report.fix(step), name_from("", &step.obstacle.workload));
        let why = brief(cause(&step.cluster, &step.obstacle));
        Instruction {
            text: format!("{name}: {}{BREAK}{}", why.trim_end_matches('.').to_owned() + ".", fix.text()),
            commands: fix.commands,
        }
    });
    document.steps("Fix first, in this order; each was tried in simulation", fixes.collect());
    let more = |rest| [format!("{rest} more"), String::new()];
    let title = if report.fixes.steps.is_empty() { "IN THE WAY" } else { "STILL IN THE WAY" };
    document.table([title, "BECAUSE"], abridged(obstacles(cluster, fixed, is_brief), rows, more));

    document.table(
        [if report.fixes.steps.is_empty() { "GOES DOWN" } else { "STILL GOES DOWN" }, "HOW"],
        outages(fixed, rows),
    );
    let waiting = fixed
        .waits()
        .map(|obstacle| [name_from("", &obstacle.workload), brief(cause(cluster, obstacle))])
        .collect_vec();
    let mut notes = Vec::new();
    let (has_waiting_table, has_fixes) = (rows > 2, !report.fixes.steps.is_empty());
    if has_waiting_table {
        document.table(
            [if has_fixes { "WAITS, ONCE FIXED" } else { "WAITS FOR A NODE" }, "BECAUSE"],
            abridged(waiting, if is_brief { rows / 3 } else { rows }, more),
        );
    } else if has_fixes && !waiting.is_empty() {
        let names = truncated_list(waiting.iter().map(|[name, _]| name), 3);
        notes.push(format!("With the fixes, {}.", waits_for_wave(&names)));
    }
    if is_brief {
        let waves = fixed
            .pools
            .iter()
            .filter(|outcome| outcome.pool.upgrader.is_manual())
            .flat_map(|outcome| outcome.waves.clone())
            .unique()
            .collect_vec();
        notes.extend(runbook::added_nodes_note(cluster, waves.iter().flat_map(|at| &fixed.waves[*at].nodes)));
        let waves = waves.into_iter().map(|at| {
            let nodes = fixed.waves[at].nodes.iter().map(|node| cluster.node_name(*node));
            [(at + 1).to_string(), truncated_list(nodes, 5)]
        });
        document.table(
            ["WAVE", "DRAIN TOGETHER"],
            abridged(waves.collect(), rows * 2, |rest| [String::new(), count(rest, "more wave")]),
        );
    } else {
        document.steps("Upgrade", runbook::steps(cluster, report.shell, fixed, rows));
    }

    if fixed.verdict() != Verdict::Completes || !fixed.outages.is_empty() {
        notes.push("A pace is called safe if a slower one would spare no workload.".into());
    }
    notes.extend(assumptions(report.found, is_brief));
    document.paragraph(notes.join(" "));

    // Without fixes, the table of waits says what the warning would.
    let is_in_table = |warning: &Finding| warning.code == Code::Waits && has_waiting_table && !has_fixes;
    let others = warnings.iter().filter(|warning| !is_in_table(warning));
    let most = if is_brief { rows / 2 } else { rows };
    let mut seen = FxHashSet::default();
    // Each code that fails the run has a warning shown, however little room there is.
    let (listed, counted): (Vec<_>, Vec<_>) = others.enumerate().partition_map(|(at, warning)| {
        let is_first_to_fail = report.failed_on.contains(&warning.code) && seen.insert(warning.code);
        if at < most || is_first_to_fail { Either::Left(warning) } else { Either::Right(warning) }
    });
    render_warnings(&mut document, &listed);
    if !counted.is_empty() {
        let codes = truncated_list(counted.iter().map(|warning| warning.code).unique(), 4);
        document.paragraph(format!("-o wide has {}: {codes}.", count(counted.len(), "more warning")));
    }
    if is_brief {
        let question = report.question.iter().map(String::as_str).chain(["-o", "markdown"]).collect_vec();
        let step = |command| Instruction {
            text: "With every step and its commands:".into(),
            commands: vec![command],
        };
        document.steps("The runbook", Vec::from_iter(report.shell.placement(&question).map(step)));
    }
    document.shorten_node_names(report.cluster);
    document
}

/// The warnings to show, the most pressing first. The report tells outages and waits as they are after the fixes, so a
/// warning of today's is kept only if `--fail-on` matched it and the fixes cure it.
fn warnings_to_show(report: &UpgradeReport, warnings: &[&Finding]) -> Vec<Finding> {
    let (today, (_, fixed)) = (report.found, report.once_fixed());
    let outages = fixed.outages.iter().map(|down| (down.code(), &down.workload));
    let remaining: FxHashSet<_> =
        outages.chain(fixed.waits().map(|wait| (Code::Waits, &wait.workload))).collect();
    let is_cured = |warning: &Finding| match warning.code {
        Code::Outage | Code::JobFails => {
            warning.objects.iter().all(|workload| !remaining.contains(&(warning.code, workload)))
        }
        Code::Waits => today.waits().any(|wait| !remaining.contains(&(Code::Waits, &wait.workload))),
        _ => false,
    };
    let kept = warnings.iter().filter_map(|&warning| match warning.code {
        code if report.failed_on.contains(&code) && is_cured(warning) => {
            Some(Finding { message: format!("without the fixes, {}", warning.message), ..warning.clone() })
        }
        Code::Outage | Code::JobFails => None,
        Code::Waits if !report.fixes.steps.is_empty() => None,
        _ => Some(warning.clone()),
    });
    let rank =
        |code| (!report.failed_on.contains(&code), ![Code::LocalVolume, Code::ShortTimeout].contains(&code));
    kept.ordered_by_key(|warning| rank(warning.code)).collect()
}

fn abridged<T>(mut rows: Vec<T>, most: usize, last: impl Fn(usize) -> T) -> Vec<T> {
    if rows.len() > most.saturating_add(1) {
        let rest = rows.split_off(most).len();
        rows.push(last(rest));
    }
    rows
}

/// The verdict, and what holds once the fixes are made.
fn headline(report: &UpgradeReport) -> (String, String) {
    let (today, (_, fixed)) = (report.found, report.once_fixed());
    let nodes = count(today.pools.iter().map(|outcome| outcome.pool.nodes.len()).sum(), "node");
    let worst = today
        .pools
        .iter()
        .filter(|outcome| outcome.verdict == today.verdict())
        .map(|outcome| &outcome.pool.name)
        .collect_vec();
    let pools = format!("{} {}", if worst.len() == 1 { "pool" } else { "pools" }, truncated_list(worst, 3));
    let is_stranded =
        |upgrade: &Upgrade| upgrade.obstacles().any(|obstacle| obstacle.kind == ObstacleKind::Stranded);
    let harm = |upgrade| if is_stranded(upgrade) { "strand" } else { "lose" };
    let verdict = match today.verdict() {
        Verdict::Completes if today.obstacles().any(|obstacle| obstacle.kind == ObstacleKind::Forced) => {
            format!(
                "This upgrade of {nodes} would finish in {}, but only by deleting pods past their budgets.",
                today.seconds()
            )
        }
        Verdict::Completes => format!("This upgrade of {nodes} would finish in {}.", today.seconds()),
        Verdict::Strands => format!("This upgrade of {nodes} would {} pods in {pools}.", harm(today)),
        _ => format!("This upgrade of {nodes} would not finish in {pools}."),
    };
    let fixes = match report.fixes.steps.len() {
        1 => "1 fix".to_owned(),
        steps => format!("{steps} fixes"),
    };
    let time = fixed.seconds();
    let sequel = match (report.fixes.steps.is_empty(), fixed.verdict()) {
        (true, Verdict::Completes) => String::new(),
        (true, Verdict::Strands) => format!(" It takes {time}."),
        (true, _) => format!(" Once the way is clear, it takes {time}."),
        (false, Verdict::Completes) => format!(" After {fixes} it takes {time}."),
        (false, Verdict::Strands) => {
            format!(" After {fixes} it takes {time}, but would still {} pods.", harm(fixed))
        }
        (false, _) => {
            format!(" Make the {fixes} below, and clear what is still in the way. It then takes {time}.")
        }
    };
    (verdict, sequel)
}

fn outlook(PoolOutcome { pool, verdict, obstacles, seconds, .. }: &PoolOutcome) -> String {
    let has = |kind| obstacles.iter().any(|obstacle| obstacle.kind == kind);
    match (verdict, pool.shut_budget) {
        (Verdict::Completes, _) if has(ObstacleKind::Forced) => "forces pods out".into(),
        (Verdict::Completes, _) => format!("takes {seconds}"),
        (Verdict::Strands, _) if has(ObstacleKind::Stranded) => "strands pods".into(),
        (Verdict::Strands, _) => "loses pods".into(),
        (_, ShutBudget::FailsAfter(limit)) if pool.holds.is_empty() => format!("fails after {}", span(limit)),
        _ => "never finishes".into(),
    }
}

fn fastest(PoolOutcome { pool, fastest, .. }: &PoolOutcome) -> String {
    match fastest {
        Some((pace, _)) => format!("{} at a time", pace.nodes_at_once(pool.upgrader).min(pool.nodes.len())),
        None => "unknown".into(),
    }
}

/// The gravest first. Workloads whose pods are lost share a row, since no change to the cluster saves those.
fn obstacles(cluster: &Cluster, upgrade: &Upgrade, is_brief: bool) -> Vec<[String; 2]> {
    let holds = upgrade
        .pools
        .iter()
        .flat_map(|outcome| outcome.holds.iter().map(|hold| held(cluster, &outcome.pool, hold)));
    let mut rows = holds.map(<[String; 2]>::from).collect_vec();
    let all = upgrade
        .obstacles()
        .filter(|obstacle| obstacle.kind != ObstacleKind::Waits)
        .ordered_by_key(|obstacle| obstacle.kind);
    let (lost, others): (Vec<_>, Vec<_>) = all
        .unique_by(|obstacle| (obstacle.kind, &obstacle.workload))
        .partition(|obstacle| obstacle.kind == ObstacleKind::Lost);
    let row = |obstacle: &&Obstacle| {
        let cause = cause(cluster, obstacle);
        let why = match &obstacle.result.outcome {
            _ if !is_brief => cause.clone(),
            // An operator's budget is shut on purpose. What matters is in the last two lines: why the operator
            // does not let the pod go, and what changes that.
            PodOutcome::Blocked(block) if block.inaction().is_some() => {
                escape::lines(&cause).tail(2).join(BREAK.as_str())
            }
            _ => first_line(&cause),
        };
        let what = match obstacle.kind {
            ObstacleKind::Stranded => "a new pod stays Pending: ",
            ObstacleKind::Forced => "a pod is deleted in the end: ",
            ObstacleKind::Lost => "its pod is lost: ",
            _ => "",
        };
        [name_from("", &obstacle.workload), format!("{what}{why}")]
    };
    rows.extend(others.iter().map(row));
    match &lost[..] {
        [first, _, ..] if is_brief => {
            let why = format!(
                "nothing replaces their pods, so let them finish first. One of them is {}",
                name_from("", &first.workload)
            );
            rows.push([count(lost.len(), "workload"), why]);
        }
        _ => rows.extend(lost.iter().map(row)),
    }
    rows
}

fn outages(upgrade: &Upgrade, most: usize) -> Vec<[String; 2]> {
    let is_abridged = upgrade.outages.len() > most.saturating_add(1);
    let (shown, rest) = upgrade.outages.split_at(if is_abridged { most } else { upgrade.outages.len() });
    let rows = shown.iter().map(|down| [name_from("", &down.workload), down.predicate()]);
    let single =
        rest.iter().filter(|down| down.cause == DownCause::AllAtOnce && down.ready_pods == 1).count();
    let kinds = [
        (single, "restart once, since they have a single pod"),
        (rest.len() - single, "may lose all their pods at once"),
    ];
    let kinds =
        kinds.into_iter().filter(|(n, _)| *n > 0).map(|(n, kind)| format!("{n} {kind}")).join(", and ");
    rows.chain(is_abridged.then(|| [format!("{} more", rest.len()), kinds])).collect()
}

/// What the cluster does not show.
fn assumptions(upgrade: &Upgrade, is_brief: bool) -> Vec<String> {
    let pools = || upgrade.pools.iter().map(|outcome| &outcome.pool);
    let assumed =
        pools().filter(|pool| pool.is_pace_assumed && !pool.upgrader.is_manual() && !pool.is_control_plane);
    let paces = assumed.map(|pool| {
        format!(
            "that {1} replaces {0} at a time",
            pool.pace.nodes_at_once(pool.upgrader),
            pool.upgrader.title
        )
    });
    let times = pools().map(|pool| pool.upgrader.node_seconds).reduce(|a, b| {
        crate::analysis::upgrade::Seconds { least: a.least.min(b.least), most: a.most.max(b.most) }
    });
    let parts = [
        Some(paces.unique().join(", "))
            .filter(|paces| !paces.is_empty())
            .map(|paces| format!("{paces} (see --surge and --max-unavailable)")),
        times.map(|seconds| format!("that a node takes {seconds} to come up")),
        (upgrade.unmeasured > 0 && !is_brief).then(|| {
            format!(
                "that a pod takes {ASSUMED_START} to start in the {} whose pods show no such time",
                count(upgrade.unmeasured, "workload")
            )
        }),
    ];
    let assumed =
        words::sentence(&format!("the plan assumes {}", parts.into_iter().flatten().join(", and ")));
    let is_faster =
        |outcome: &PoolOutcome| outcome.fastest.is_some_and(|(pace, _)| pace != outcome.pool.pace);
    let times = (!is_brief && upgrade.pools.iter().any(is_faster))
        .then(|| "The times are those of today's pace.".into());
    [assumed].into_iter().chain(times).collect()
}
