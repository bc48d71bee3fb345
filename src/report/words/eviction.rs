//! Sentences for why a pod does not leave its node.

use itertools::Itertools;

use super::{Blocker, count, dead_webhook, duration, name_from, quoted, some, typed_name};
use crate::{
    admission::{BudgetState, Denial, EvictionBlock},
    cluster::Cluster,
    escape::{BREAK, argument},
    model::{Budget, BudgetSpec, IntOrPercent, Kind, Meta, Pod, Ref},
    simulation::waiting,
};

const BUDGET: &str = "PodDisruptionBudget";

/// An operator that blocks evictions on purpose, and then moves the pod itself.
struct Operator {
    name: &'static str,
    /// How the API groups of its kinds end.
    group: &'static str,
    /// What it puts on its pods and budgets.
    label: &'static str,
    /// The `apiVersion` and `kind` of the object that the label names.
    named: Option<(&'static str, &'static str)>,
}

const OPERATORS: [Operator; 3] = [
    Operator { name: "Rook", group: "rook.io", label: "rook_cluster", named: None },
    Operator { name: "Strimzi", group: "strimzi.io", label: "strimzi.io/cluster", named: None },
    Operator {
        name: "CloudNativePG",
        group: "cnpg.io",
        label: "cnpg.io/cluster",
        named: Some(("postgresql.cnpg.io/v1", "Cluster")),
    },
];

/// Who may lift a block, and its object if that is known. `marked` are the objects whose labels may tell.
fn operator(owner: Option<Ref>, marked: &[&Meta]) -> Option<(String, Option<Ref>)> {
    if let Some(owner) = owner {
        let group = owner.api_version.split('/').next().unwrap_or_default();
        let name = match OPERATORS.iter().find(|known| group.ends_with(known.group)) {
            Some(known) => format!("{} ({})", known.name, typed_name(&owner)),
            None => format!("the operator of {}", typed_name(&owner)),
        };
        return Some((name, Some(owner)));
    }
    OPERATORS.iter().cartesian_product(marked).find_map(|(known, meta)| {
        let name = meta.labels.get(known.label)?.clone();
        let namespace = meta.namespace.clone();
        let named = known.named.map(|(api, kind)| Ref {
            api_version: api.into(),
            kind: kind.into(),
            namespace,
            name,
        });
        let owner = meta.controller_ref().filter(|owner| owner.known_kind().is_none());
        Some((known.name.into(), named.or(owner)))
    })
}

fn setting(BudgetSpec { min_available, max_unavailable, .. }: &BudgetSpec) -> Option<String> {
    let (field, value) = match max_unavailable {
        Some(most) => ("maxUnavailable", most),
        None => ("minAvailable", min_available.as_ref()?),
    };
    Some(match value {
        IntOrPercent::Int(number) => format!("{field} {number}"),
        IntOrPercent::Percent(share) => format!("{field} {share}"),
    })
}

/// An eviction that was asked for.
pub struct Evicting<'a> {
    /// The cluster as it stands.
    pub before: &'a Cluster,
    /// The cluster in which it was refused.
    pub after: &'a Cluster,
    /// Whether the command has `--assume-released`.
    pub is_drain: bool,
}

impl Evicting<'_> {
    fn plays_on(&self, name: &str) -> Option<String> {
        self.is_drain.then(|| format!("--assume-released {} plays on", argument(name)))
    }

    /// Its message already names any operator.
    pub fn blocker(&self, pod: &Pod, hold: &EvictionBlock) -> Blocker {
        match hold {
            EvictionBlock::Budget { budget, state, waits_for } => self.budget(pod, budget, state, waits_for),
            EvictionBlock::SeveralBudgets(budgets) => {
                let names = some(budgets.iter().map(|budget| &budget.name), 4);
                let message = format!(
                    "budgets {names} all select it, and the Eviction API refuses a pod with more than one{BREAK}\
                     narrow spec.selector until only one does"
                );
                Blocker::new(BUDGET, message).blaming(budgets.iter().cloned())
            }
            EvictionBlock::DeadWebhook(dead) => dead_webhook(dead),
            EvictionBlock::Overdue => self.overdue(pod),
            EvictionBlock::Denied(Denial { rule, by, message }) => {
                let (who, managed_by) = operator(None, &[&pod.metadata]).unzip();
                let who = who.unwrap_or("an operator".into());
                let next = self
                    .plays_on(by)
                    .map(|flag| format!("{BREAK}if {who} then moves the pod itself, {flag}"));
                let message =
                    format!("{by} denies the eviction{}{}", quoted(message), next.unwrap_or_default());
                Blocker { managed_by: managed_by.flatten(), ..Blocker::new(rule, message) }
            }
        }
    }

    fn budget(&self, pod: &Pod, budget: &Budget, state: &BudgetState, waits_for: &[Ref]) -> Blocker {
        let target = budget.metadata.reference();
        let (cause, mut advice) = self.spent(pod, budget, state, waits_for);
        if !pod.is_ready() && budget.spec.unhealthy_pod_eviction_policy != "AlwaysAllow" {
            advice = Some("set unhealthyPodEvictionPolicy to AlwaysAllow, as this pod is not ready anyway");
        }
        let (who, managed_by) =
            operator(self.before.managed_by(&target), &[&budget.metadata, &pod.metadata]).unzip();
        let flag = self.plays_on(&name_from("", &target)).map(|flag| format!("; {flag}")).unwrap_or_default();
        let lifted = who.map(|who| format!("{who} may release the block itself{flag}"));
        let next = lifted
            .or(advice.map(|advice| format!("to lift it, {advice}")))
            .map(|next| format!("{BREAK}{next}"))
            .unwrap_or_default();
        let blocker = Blocker::new(BUDGET, format!("budget {} {cause}{next}", target.name));
        let blamed =
            [target].into_iter().chain(state.unscalable.clone()).chain(waits_for.iter().take(10).cloned());
        Blocker { managed_by: managed_by.flatten(), ..blocker.blaming(blamed) }
    }

    /// Why a budget allows nothing, and what to change.
    fn spent(
        &self,

        pod: &Pod,
        budget: &Budget,
        state: &BudgetState,
        waits_for: &[Ref],
    ) -> (String, Option<&'static str>) {
        let BudgetState { expected, desired, healthy, unscalable } = state;
        let Some(setting) = setting(&budget.spec) else {
            return ("sets neither minAvailable nor maxUnavailable, so it allows nothing".into(), None);
        };
        if let Some(owner) = unscalable {
            let is_gone =
                !matches!(owner.known_kind(), None | Some(Kind::Job | Kind::DaemonSet | Kind::Node));
            let why = if is_gone { "is gone" } else { "has no scale" };
            let cause = format!(
                "selects a pod of {}, which {why}: it cannot work out {setting}, and allows nothing",
                typed_name(owner)
            );
            return (cause, Some("narrow its spec.selector, or give minAvailable as a whole number"));
        }
        if *expected == 0 {
            let cause = format!("cannot work out {setting}, as no controller wants any of its pods");
            return (cause, Some("give minAvailable as a whole number"));
        }
        if BudgetState::never_allows(&budget.spec, *expected) {
            let advice = match (&budget.spec.max_unavailable, &budget.spec.min_available) {
                (Some(_), _) => "raise maxUnavailable to 1",
                (_, Some(IntOrPercent::Int(_))) => "run more replicas than minAvailable, or lower it",
                _ => "use maxUnavailable 1 instead: a percentage is rounded up",
            };
            return (
                format!("can never allow an eviction: {setting}, with {}", count(*expected, "pod")),
                Some(advice),
            );
        }
        if healthy > desired {
            return ("allows no disruption just now, by its own status".into(), None);
        }
        let awaited = waits_for.iter().filter(|target| target.name != pod.metadata.name).map(|target| {
            let Ref { namespace, name, .. } = target;
            let was_placed = self.before.pods.get(namespace, name).is_some_and(|old| old.is_bound());
            match self.after.pods.get(namespace, name) {
                Some(now) if now.is_bound() => match waiting(self.after, now) {
                    why if why.is_error => format!("{name} ({})", why.reason),
                    _ => format!("{name} (not ready)"),
                },
                Some(_) if was_placed => format!("the replacement of {name} (Pending)"),
                Some(_) => format!("{name} (Pending)"),
                None => format!("the replacement of {name} (not created)"),
            }
        });
        let awaited = some(awaited, 1);
        let waits = if awaited.is_empty() { awaited } else { format!("{BREAK}it waits for {awaited}") };
        (
            format!("needs {desired} of {expected} pods ready ({setting}), and is down to {healthy}{waits}"),
            None,
        )
    }

    fn overdue(&self, pod: &Pod) -> Blocker {
        let (cluster, meta) = (self.before, &pod.metadata);
        let late = duration(meta.deletion_timestamp.map_or(0, |time| cluster.seconds_since(time)));
        let node = cluster.nodes.named(&pod.node).filter(|node| node.failure().is_some());
        let finalizers = some(meta.finalizers.iter(), 3);
        let why = match node {
            _ if !finalizers.is_empty() => format!("finalizer {finalizers} holds it"),
            Some(_) => format!("{} is not ready, and cannot confirm its end", pod.node),
            None => "its kubelet has not confirmed its end".into(),
        };
        let message = format!(
            "it should have been gone {late} ago, but {why}{BREAK}--skip-wait-for-delete-timeout=30 would not wait for it"
        );
        let blamed = [meta.reference()].into_iter().chain(node.map(|node| node.metadata.reference()));
        let path = (!finalizers.is_empty()).then(|| "metadata.finalizers".into());
        Blocker { path, ..Blocker::new("Terminating", message).blaming(blamed) }
    }
}
