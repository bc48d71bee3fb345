//! A drain's fixes, in words and commands.

use itertools::Itertools;

use super::flag_name;
use crate::{
    analysis::drain::{Disruption, Pace, Plan, Verdict},
    cluster::Cluster,
    fixes::{DrainFix, Edit, Loosen, Remedy},
    model::*,
    report::{
        fixes::FixData,
        words::{self, Shell, count, name_from, typed_name},
    },
};

pub(super) fn worded(cluster: &Cluster, shell: &Shell, fix: &DrainFix) -> FixData {
    let (orders, costs): (Vec<_>, Vec<_>) = fix.remedies.iter().map(|remedy| told(cluster, remedy)).unzip();
    let result = match fix.verdict {
        Verdict::Completes if fix.remedies.iter().all(|remedy| matches!(remedy, Remedy::Restart(_))) => {
            "it then completes with no outage there"
        }
        Verdict::Completes => "it then completes",
        Verdict::Strands => "it then finishes, but still strands a pod",
        Verdict::Blocked | Verdict::Refused => "other pods still block it",
    };
    let changes = fix.edits.iter().filter_map(Edit::change).collect_vec();
    let nodes = fix.plan.nodes.iter().map(|node| cluster.node_name(*node).to_string()).collect_vec();
    let run = |namespace: &str, verb: &[&str], rest: &[String]| {
        shell.kubectl(
            namespace,
            &verb.iter().map(|word| word.to_string()).chain(rest.iter().cloned()).collect_vec(),
        )
    };
    let restarts = fix.remedies.iter().filter_map(|remedy| match remedy {
        Remedy::Restart(owner) => Some(
            ["restart", "status"].map(|verb| run(&owner.namespace, &["rollout", verb], &[typed_name(owner)])),
        ),
        _ => None,
    });
    let mut own = restarts.flatten().collect_vec();
    if !own.is_empty() {
        own.insert(0, run("", &["cordon"], &nodes));
    }
    let changes_flags =
        fix.remedies.iter().any(|remedy| matches!(remedy, Remedy::Flags(_) | Remedy::SkipOverdue));
    if changes_flags && fix.plan.event == Disruption::Drain && fix.plan.pace == Pace::AtOnce {
        own.push(run("", &["drain"], &[nodes, flags(&fix.plan)].concat()));
    }
    let added = fix.edits.iter().map(Edit::target).filter(|target| target.kind == "Node");
    FixData {
        kind: fix.remedies.iter().map(Remedy::kind).join("+"),
        summary: words::sentences([
            orders.join(", and "),
            result.into(),
            costs.into_iter().flatten().unique().join("; "),
        ]),
        opens_nodes: added.map(|node| node.name).collect(),
        commands: [
            words::commands(cluster, shell, &changes),
            own.into_iter().collect::<Option<_>>().unwrap_or_default(),
        ]
        .concat(),
        changes,
    }
}

fn flags(Plan { flags, .. }: &Plan) -> Vec<String> {
    let switches = [
        ("--ignore-daemonsets", flags.ignore_daemonsets),
        ("--delete-emptydir-data", flags.delete_emptydir_data),
        ("--force", flags.force),
        ("--disable-eviction", flags.disable_eviction),
    ];
    let values = [
        flags.pod_selector.as_ref().map(|selector| format!("--pod-selector={selector}")),
        flags.grace_period.map(|seconds| format!("--grace-period={seconds}")),
        flags.timeout.map(|seconds| format!("--timeout={seconds}s")),
        flags.skip_wait_for_delete_timeout.map(|seconds| format!("--skip-wait-for-delete-timeout={seconds}")),
    ];
    switches
        .into_iter()
        .filter(|(_, set)| *set)
        .map(|(flag, _)| flag.into())
        .chain(values.into_iter().flatten())
        .collect()
}

/// A remedy as an order, and its price.
fn told(cluster: &Cluster, remedy: &Remedy) -> (String, Option<String>) {
    let owner_name = |owner: &Ref| format!("{} in {}", typed_name(owner), owner.namespace);
    match remedy {
        Remedy::Flags(missing) => {
            (format!("add {}", missing.iter().map(|flag| flag_name(*flag)).join(" ")), None)
        }
        Remedy::SkipOverdue => (
            "add --skip-wait-for-delete-timeout=30".into(),
            Some("the overdue pod stays, and may still be running".into()),
        ),
        Remedy::Budget(budget, how) => {
            let name = name_from("", budget);
            let (order, cost) = match how {
                Loosen::OneUnavailable => {
                    (format!("give budget {name} maxUnavailable: 1"), "one pod is then down at a time")
                }
                Loosen::MinAvailable(least) => (
                    format!("give budget {name} minAvailable: {least}"),
                    "that number does not follow scaling",
                ),
                Loosen::UnhealthyMayGo => (
                    format!("give budget {name} unhealthyPodEvictionPolicy: AlwaysAllow"),
                    "pods that are not ready lose their protection",
                ),
                Loosen::Delete => {
                    (format!("delete budget {name}"), "any pod that only it selects loses its protection")
                }
            };
            (order, Some(cost.into()))
        }
        Remedy::Scale(owner, replicas) => (
            format!("scale {} to {replicas}", owner_name(owner)),
            Some("check that it can run that many at once".into()),
        ),
        Remedy::Restart(owner) => {
            (format!("cordon, then restart {} before draining", owner_name(owner)), None)
        }
        Remedy::AddNodes(nodes) => {
            let mut nodes = nodes
                .iter()
                .map(|(like, n)| format!("{} like {}", count(*n, "node"), cluster.node_name(*like)));
            (format!("add {}", nodes.join(" and ")), None)
        }
        Remedy::Mend(owner, actions) => {
            let (orders, costs): (Vec<_>, Vec<_>) =
                actions.iter().map(|action| words::action(&owner.namespace, action)).unzip();
            let costs = costs.into_iter().flatten().join("; ");
            (
                format!("for {}, {}", owner_name(owner), orders.join(" and ")),
                (!costs.is_empty()).then_some(costs),
            )
        }
    }
}
