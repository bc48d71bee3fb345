//! The commands of a drain's fixes that change no object: the cordon, a restart, and the drain itself.

use itertools::Itertools;

use crate::{
    analysis::drain::{Disruption, Pace, Plan},
    cluster::Cluster,
    fixes::{Action, Benefit, Fix},
    report::{Shell, fixes::FixData},
    sorting::OrderSlice,
    words::typed_name,
};

pub(super) fn worded(cluster: &Cluster, shell: &Shell, fix: &Fix) -> FixData {
    let mut data = FixData::of(cluster, shell, fix);
    let Benefit::Drain { plan, .. } = &fix.benefit else { return data };
    let nodes = plan.nodes.iter().map(|node| cluster.node_name(*node).to_string()).collect_vec();
    let restarted = fix.steps.iter().filter(|step| step.action == Action::Restart).map(|step| &step.subject);
    let restarts = restarted.flat_map(|owner| {
        ["restart", "status"]
            .map(|verb| shell.kubectl(&owner.namespace, &["rollout", verb, &typed_name(owner)]))
    });
    let mut added = restarts.collect_vec();
    if !added.is_empty() {
        added.insert(0, shell.kubectl("", &[vec!["cordon".into()], nodes.clone()].concat()));
    }
    let is_of_flags = |action: &Action| matches!(action, Action::DrainFlags(_) | Action::SkipOverdue);
    let changes_flags = fix.steps.iter().any(|step| is_of_flags(&step.action));
    let has_drain = changes_flags && plan.event == Disruption::Drain && plan.pace == Pace::AtOnce;
    if has_drain {
        added.push(shell.kubectl("", &[vec!["drain".into()], nodes, flags(plan)].concat()));
    }
    let mut added = added.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
    data.commands.extend(added.iter().cloned());
    // The drain itself comes last, whatever the order in which the search found its flags.
    data.steps.order_by_key(|(action, _)| (is_of_flags(action), *action == Action::Restart));
    let drain = added.pop_if(|_| has_drain);
    let last_restart = data.steps.iter_mut().rfind(|(action, _)| *action == Action::Restart);
    last_restart.into_iter().for_each(|(_, step)| step.commands.append(&mut added));
    data.steps.last_mut().into_iter().for_each(|(_, step)| step.commands.extend(drain.clone()));
    data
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
