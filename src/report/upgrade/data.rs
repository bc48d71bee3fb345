//! The report as JSON or YAML.

use itertools::Itertools;
use serde::Serialize;

use super::{UpgradeReport, cause, held, runbook};
use crate::{
    analysis::{
        drain::Verdict,
        upgrade::{DownCause, ObstacleKind, PoolOutcome, Seconds, Upgrade, UpgradePace},
    },
    cluster::Cluster,
    escape::BREAK,
    model::{Ref, Text},
    report::{Shell, fixes::FixData},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    #[serde(flatten)]
    today: PlanData<'a>,
    fixes: Vec<FixData>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_fixes: Option<PlanData<'a>>,
}

#[derive(Serialize)]
struct PlanData<'a> {
    verdict: Verdict,
    pools: Vec<PoolData<'a>>,
    waves: Vec<WaveData<'a>>,
    outages: Vec<OutageData<'a>>,
    seconds: Seconds,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PoolData<'a> {
    name: &'a Text,
    upgrader: &'static str,
    verdict: Verdict,
    pace: UpgradePace,
    pace_assumed: bool,
    best_pace: Option<UpgradePace>,
    commands: Vec<String>,
    seconds: Seconds,
    obstacles: Vec<ObstacleData>,
}

#[derive(Serialize)]
struct ObstacleData {
    kind: ObstacleKind,
    subject: String,
    message: String,
}

#[derive(Serialize)]
struct WaveData<'a> {
    nodes: Vec<&'a Text>,
    outages: &'a [Ref],
    seconds: Seconds,
}

#[derive(Serialize)]
struct OutageData<'a> {
    #[serde(flatten)]
    workload: &'a Ref,
    cause: DownCause,
    seconds: Seconds,
}

pub(super) fn of<'a>(report: &'a UpgradeReport) -> impl Serialize + 'a {
    Data {
        today: plan(report.cluster, report.shell, report.found),
        fixes: report.fixes.steps.iter().map(|step| report.fix(step)).collect(),
        after_fixes: report
            .fixes
            .after
            .as_ref()
            .map(|(cluster, upgrade)| plan(cluster, report.shell, upgrade)),
    }
}

fn plan<'a>(cluster: &'a Cluster, shell: &Shell, upgrade: &'a Upgrade) -> PlanData<'a> {
    let waves = upgrade.waves.iter().map(|wave| WaveData {
        nodes: wave.nodes.iter().map(|node| cluster.node_name(*node)).collect(),
        outages: &wave.outages,
        seconds: wave.seconds,
    });
    let outages = upgrade.outages.iter().map(|down| OutageData {
        workload: &down.workload,
        cause: down.cause,
        seconds: down.seconds,
    });
    PlanData {
        verdict: upgrade.verdict(),
        pools: upgrade.pools.iter().map(|outcome| pool(cluster, shell, outcome)).collect(),
        waves: waves.collect(),
        outages: outages.collect(),
        seconds: upgrade.seconds(),
    }
}

fn pool<'a>(cluster: &Cluster, shell: &Shell, outcome: &'a PoolOutcome) -> PoolData<'a> {
    let PoolOutcome { pool, verdict, fastest, seconds, .. } = outcome;
    let holds = outcome.holds.iter().map(|hold| (ObstacleKind::Blocked, held(cluster, pool, hold)));
    let of_pods = outcome.obstacles.iter().map(|obstacle| {
        (obstacle.kind, (crate::words::name_from("", &obstacle.workload), cause(cluster, obstacle)))
    });
    let obstacles = holds.chain(of_pods).map(|(kind, (subject, message))| ObstacleData {
        kind,
        subject,
        message: message.split(BREAK.as_str()).join("; "),
    });
    let best_pace = fastest.filter(|(_, verdict)| *verdict == Verdict::Completes).map(|(pace, _)| pace);
    PoolData {
        name: &pool.name,
        upgrader: pool.upgrader.name,
        verdict: *verdict,
        pace: pool.pace,
        pace_assumed: pool.is_pace_assumed && !pool.upgrader.is_manual(),
        commands: Vec::from_iter(best_pace.and_then(|_| runbook::pace_command(cluster, shell, outcome))),
        best_pace,
        seconds: *seconds,
        obstacles: obstacles.collect(),
    }
}
