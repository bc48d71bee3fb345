//! Disruption budgets on which every drain would hang.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Input, Subject,
    input::{Place, decode},
};
use crate::{
    admission::BudgetState,
    cluster::Cluster,
    findings::Code,
    manifest::{Diagnostic, Severity},
    model::{BudgetSpec, IntOrPercent, Kind, LabelSelector, Meta, Pod, Text},
    sorting::Ordered,
};

/// A budget over more of the input's workloads than this is not summed, which keeps the work linear.
const MAX_WORKLOADS: usize = 100;

/// A budget as it will be once the input is applied.
struct Applied<'a> {
    namespace: &'a str,
    name: &'a str,
    spec: BudgetSpec,
    /// None for one that is only in the cluster.
    written: Option<&'a Subject<'a>>,
}

/// The pods of a workload of the input, or a pod of the cluster.
#[derive(PartialEq, Eq, Hash)]
enum Covered<'a> {
    Workload(Place),
    Pod(&'a str, &'a str),
}

pub(super) fn check(input: &Input) -> Vec<(Place, Diagnostic)> {
    let (mut found, mut first_budget) = (Vec::new(), FxHashMap::<Covered, &str>::default());
    for budget in applied(input) {
        let Some(selector) = &budget.spec.selector else { continue };
        // A drain evicts no pod of a DaemonSet.
        let (daemons, workloads): (Vec<_>, Vec<_>) = input
            .selected(budget.namespace, selector)
            .take(MAX_WORKLOADS + 1)
            .partition(|one| one.behaviour().runs_on_each_node());
        let pods = input.setting.cluster.map(|cluster| remaining_pods(&budget, selector, input, cluster));
        let pods = pods.unwrap_or_default();
        let Some(blamed) = budget.written.or(workloads.iter().copied().find(|one| one.is_valid)) else {
            // Neither it nor its pods are in the input, but a budget that is may cover them too.
            first_budget.extend(pods.iter().map(|pod| (Covered::Pod(budget.namespace, pod), budget.name)));
            continue;
        };
        let is_too_wide = workloads.len() + daemons.len() > MAX_WORKLOADS;
        if is_too_wide {
            let message = format!(
                "whether budget {} blocks drains: it covers over {MAX_WORKLOADS} workloads",
                budget.name
            );
            found.push((
                blamed.place,
                blamed.manifest.finding(Severity::NotChecked, "spec", Code::LimitReached, message),
            ));
        }
        let mut warn = |budget_path: &str, workload_path: &str, code, message: String, help: &str| {
            let path = if budget.written.is_some() { budget_path } else { workload_path };
            let mut diagnostic = blamed.manifest.finding(Severity::Warning, path, code, message);
            diagnostic.help(help);
            found.push((blamed.place, diagnostic));
        };

        let mut other = None;
        let covered = workloads.iter().map(|one| Covered::Workload(one.place));
        for key in covered.chain(pods.iter().map(|pod| Covered::Pod(budget.namespace, pod))) {
            other = other.or(first_budget.insert(key, budget.name));
        }
        if let Some(other) = other {
            let message =
                format!("budgets {other} and {} cover the same pods, so none can be evicted", budget.name);
            let help = "keep one budget per pod: narrow a selector, or delete a budget";
            warn("spec.selector", "metadata.name", Code::OverlappingBudgets, message, help);
        }

        let runs_once = |one: &&Subject| one.behaviour().runs_once;
        let expected = pods.len() + workloads.iter().map(|one| input.replicas(one)).sum::<usize>();
        let blocks = |count| BudgetState::never_allows(&budget.spec, count);
        // No count of pods satisfies `maxUnavailable: 0` or `minAvailable: 100%`.
        let blocks_any = blocks(i32::MAX as usize);
        let is_summed = expected > 0 && !is_too_wide && daemons.is_empty();
        // A PDB that protects a Job until it ends blocks drains on purpose.
        let is_harmless = pods.is_empty()
            && workloads.iter().all(runs_once)
            && !(workloads.is_empty() && daemons.is_empty());
        if is_harmless || !(blocks_any || (is_summed && blocks(expected))) {
            continue;
        }
        if let Some((field, message, help)) = describe_block(&budget, (!blocks_any).then_some(expected)) {
            warn(&format!("spec.{field}"), "spec.replicas", Code::BudgetBlocksDrains, message, help);
        }
    }
    found
}

/// The field to blame, the message and the help for a budget that never allows an eviction.
/// `pod_count` is None if no number of pods would satisfy the budget.
fn describe_block(
    budget: &Applied,
    pod_count: Option<usize>,
) -> Option<(&'static str, String, &'static str)> {
    let (field, figure) = match (&budget.spec.max_unavailable, &budget.spec.min_available) {
        (Some(figure), _) => ("maxUnavailable", figure),
        (_, Some(figure)) => ("minAvailable", figure),
        _ => return None,
    };
    let figure = match figure {
        IntOrPercent::Int(count) => count.to_string(),
        IntOrPercent::Percent(text) => text.to_string(),
    };
    let and_pods = match pod_count {
        None => String::new(),
        Some(1) => " and 1 pod".into(),
        Some(count) => format!(" and {count} pods"),
    };
    let help = match pod_count {
        None => "give the budget maxUnavailable: 1 instead",
        Some(_) => "run more replicas, or give the budget maxUnavailable: 1 instead",
    };
    let message = format!(
        "with {field}: {figure}{and_pods}, budget {} never allows an eviction, so drains hang",
        budget.name
    );
    Some((field, message, help))
}

/// The cluster's come first, so that of two on one pod the input's is blamed.
fn applied<'a>(input: &'a Input) -> Vec<Applied<'a>> {
    let kind = Kind::PodDisruptionBudget;
    let live = input.setting.cluster.into_iter().flat_map(|cluster| {
        let namespaces: FxHashSet<_> = input.objects.iter().map(|one| one.namespace).collect();
        namespaces.into_iter().ordered().flat_map(|namespace| cluster.budgets.within(namespace))
    });
    let live = live.filter_map(|budget| {
        let Meta { namespace, name, .. } = &budget.metadata;
        let is_kept = input.find(kind, namespace, name).is_none();
        is_kept.then(|| Applied { namespace, name, spec: budget.spec.clone(), written: None })
    });
    let written = input.of_kind(kind).filter(|one| one.is_valid && input.is_last(one)).filter_map(|one| {
        let (namespace, name) = (one.namespace, one.manifest.name());
        Some(Applied { namespace, name, spec: decode(one.spec())?, written: Some(one) })
    });
    live.chain(written).collect()
}

/// The names of the budget's pods in the cluster that a drain evicts and the input does not replace.
fn remaining_pods<'a>(
    budget: &Applied,
    selector: &LabelSelector,
    input: &Input,
    cluster: &'a Cluster,
) -> Vec<&'a str> {
    let is_replaced = |meta: &Meta| input.find(meta.kind, &meta.namespace, &meta.name).is_some();
    let stays = |pod: &Pod| {
        let owner = cluster.controller_of(&pod.metadata);
        let above = owner.as_ref().and_then(|owner| cluster.controller_of(&owner.metadata));
        pod.is_active()
            && !pod.owner_behaviour().runs_on_each_node()
            && !is_replaced(&pod.metadata)
            && !owner.iter().chain(&above).any(|owner| is_replaced(&owner.metadata))
    };
    let namespace = Text::from(budget.namespace);
    let selected = cluster.pod_index.select(&namespace, selector).filter(|member| stays(&member.pod));
    let stored = selected.filter_map(|member| cluster.pods.get(&namespace, &member.pod.metadata.name));
    stored.map(|pod| pod.metadata.name.as_str()).collect()
}
