//! Sentences for why a pod does not leave its node.

use super::{Blocker, count, dead_webhook, duration, name_from, quoted, truncated_list, typed_name};
use crate::{
    admission::{BudgetState, EvictionBlock, lacks_member},
    cluster::{
        Cluster, EvictionDenial,
        operators::{Operator, Release},
    },
    escape::{BREAK, argument},
    model::{Budget, BudgetSpec, IntOrPercent, Pod, Ref},
    simulation::waiting,
};

const BUDGET: &str = "PodDisruptionBudget";

fn operator_name(Operator { name, object, .. }: &Operator) -> String {
    match (name, object.as_ref().map(typed_name)) {
        (Some(name), Some(object)) => format!("{name} ({object})"),
        (Some(name), None) => name.to_string(),
        (None, Some(object)) => format!("the operator of {object}"),
        (None, None) => "an operator".into(),
    }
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
    /// Names the flag that lets the simulation go on past this block, if the command has that flag.
    fn plays_on(&self, name: &str) -> Option<String> {
        self.is_drain.then(|| format!("--assume-released {} plays on", argument(name)))
    }

    /// Its message already names any operator.
    pub fn blocker(&self, pod: &Pod, hold: &EvictionBlock) -> Blocker {
        let inaction = hold.inaction().zip(pod.known_operator());
        let inaction = inaction.map(|(why, operator)| super::operators::inaction(operator, pod, why));
        match hold {
            EvictionBlock::Budget { budget, state, waits_for, .. } => {
                self.budget(pod, budget, state, waits_for, inaction)
            }
            EvictionBlock::Operator(_) => Blocker {
                managed_by: pod.metadata.controller_ref(),
                ..Blocker::new("AdmissionWebhook", inaction.unwrap_or_default())
            },
            EvictionBlock::SeveralBudgets(budgets) => {
                let names = truncated_list(budgets.iter().map(|budget| &budget.name), 4);
                let kept = budgets.iter().find_map(|name| {
                    let budget = self.before.budgets.get(&name.namespace, &name.name)?;
                    Some((&name.name, operator_name(&self.before.operator_of_budget(budget)?)))
                });
                let kept = kept.map(|(name, who)| format!(", but leave {name}, which {who} keeps"));
                let message = format!(
                    "budgets {names} all select it, and the Eviction API refuses a pod with more than one{BREAK}\
                     narrow spec.selector until only one does{}",
                    kept.unwrap_or_default()
                );
                Blocker::new(BUDGET, message).blaming(budgets.iter().cloned())
            }
            EvictionBlock::DeadWebhook(dead) => dead_webhook(dead),
            EvictionBlock::Overdue => self.overdue(pod),
            EvictionBlock::Policy(denial) => {
                Blocker { path: None, ..super::policy::denial(denial, "denies the eviction") }
            }
            EvictionBlock::Denied(EvictionDenial { rule, by, message }) => {
                let operator = self.before.operator_of_pod(pod);
                let who = operator.as_ref().map_or("an operator".into(), operator_name);
                let next = match self.before.unready_peer(pod) {
                    Some(peer) => Some(format!("{} is not ready: bring it back first", peer.metadata.name)),
                    None => {
                        self.plays_on(by).map(|flag| format!("if {who} then moves the pod itself, {flag}"))
                    }
                };
                let next = next.map(|next| format!("{BREAK}{next}")).unwrap_or_default();
                let message = format!("{by} denies the eviction{}{next}", quoted(message));
                Blocker {
                    managed_by: operator.and_then(|operator| operator.object),
                    ..Blocker::new(rule, message)
                }
            }
        }
    }

    fn budget(
        &self,
        pod: &Pod,
        budget: &Budget,
        state: &BudgetState,
        waits_for: &[Ref],
        inaction: Option<String>,
    ) -> Blocker {
        let (target, operator) = (budget.metadata.reference(), self.before.operator_of_budget(budget));
        let (cause, advice) = self.spent(pod, budget, state, waits_for);
        let next = match &operator {
            _ if inaction.is_some() => inaction,
            Some(operator) => Some(self.left_to(operator, pod, budget, waits_for)),
            None if !pod.is_ready() && budget.spec.unhealthy_pod_eviction_policy != "AlwaysAllow" => Some(
                "to lift it, set unhealthyPodEvictionPolicy to AlwaysAllow, as this pod is not ready anyway"
                    .into(),
            ),
            None => advice.map(|advice| format!("to lift it, {advice}")),
        };
        let next = next.map(|next| format!("{BREAK}{next}")).unwrap_or_default();
        let blocker = Blocker::new(BUDGET, format!("budget {} {cause}{next}", target.name));
        let blamed = [target]
            .into_iter()
            .chain(state.unscalable.as_deref().cloned())
            .chain(waits_for.iter().take(10).cloned());
        Blocker { managed_by: operator.and_then(|operator| operator.object), ..blocker.blaming(blamed) }
    }

    /// What to expect of the operator that keeps a budget. With a member down, a second one could cost the quorum.
    fn left_to(&self, operator: &Operator, pod: &Pod, budget: &Budget, waits_for: &[Ref]) -> String {
        let (who, was_short) = (operator_name(operator), lacks_member(self.before, budget));
        let is_short = !waits_for.is_empty() || lacks_member(self.after, budget);
        // Rook makes a budget for each other host or zone only while an OSD is down.
        let is_held_for_other_domain = budget.metadata.name.starts_with("rook-ceph-osd-");
        match (operator.release, self.before.unready_peer(pod)) {
            (_, Some(peer)) if !was_short => {
                format!("{who} keeps it; bring {} back first", peer.metadata.name)
            }
            _ if was_short || is_held_for_other_domain || is_short => {
                format!("{who} keeps it while a member is down; bring that member back first")
            }
            (Release::Unknown, _) => {
                format!("{who} runs its pods, so check its settings before you change the budget")
            }
            (Release::Never, _) => format!("{who} keeps it, and would undo an edit"),
            (Release::Known(known), _) => {
                format!("{who} keeps it, and no drain opens it; see {}", known.setting)
            }
            (Release::Perhaps, _) => {
                let flag = self.plays_on(&name_from("", &budget.metadata.reference()));
                format!(
                    "{who} may release the block itself{}",
                    flag.map(|flag| format!("; {flag}")).unwrap_or_default()
                )
            }
        }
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
            let is_gone = owner.known_kind().is_some() && !crate::admission::has_no_scale(owner);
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
        let awaited = truncated_list(awaited, 1);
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
        let finalizers = truncated_list(meta.finalizers.iter(), 3);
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
