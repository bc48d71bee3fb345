//! Sentences for what Kueue does with a Workload.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{
    Blocker, amount, container_name, count, quoted,
    refusal::{no_class, resource_path},
    the_ones_that_exist, title, truncated_list, typed_name,
};
use crate::{
    admission::Side,
    cluster::{Cluster, KindCoverage, NodeSet, UnreadReason, spelling},
    escape::BREAK,
    model::{Kind, PODS, Pod, QUEUE_NAME, QueueAdmission, Ref, Text},
    scheduler::Reason,
    simulation::kueue::{Cause, Decision, Doubt, Holding, QueueVerdict, Shortage, pod_as_read},
    sorting::Ordered,
};

pub const RULE: &str = "Kueue";

/// The `queue` field of a workload in JSON.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueData {
    verdict: QueueVerdict,
    local_queue: Option<Text>,
    cluster_queue: Option<Text>,
    /// By resource. Where pod sets differ, the first one's.
    flavors: BTreeMap<Text, Text>,
    victims: Vec<Ref>,
    causes: Vec<&'static str>,
    /// Its place in its ClusterQueue's line, counted from 1.
    position: Option<usize>,
    /// Kueue's own word.
    message: Option<Text>,
}

impl QueueData {
    pub fn is_unknown(&self) -> bool {
        self.verdict == QueueVerdict::Unknown
    }
}

impl From<&Decision> for QueueData {
    fn from(decision: &Decision) -> Self {
        let sets = decision.admission.iter().flat_map(|admission| admission.pod_set_assignments.iter().rev());
        Self {
            verdict: decision.verdict,
            local_queue: Some(decision.workload.spec.queue_name.clone()).filter(|name| !name.is_empty()),
            cluster_queue: decision.cluster_queue.clone(),
            flavors: sets
                .flat_map(|set| set.flavors.iter())
                .map(|(key, flavor)| (key.clone(), flavor.clone()))
                .collect(),
            victims: decision.victims.iter().map(|victim| victim.owner()).ordered().collect(),
            causes: decision.causes.iter().map(Cause::code).unique().collect(),
            position: decision.place.filter(|_| decision.holds()).map(|(place, _)| place),
            message: decision.workload.objection().cloned(),
        }
    }
}

fn queue_name(decision: &Decision) -> &str {
    decision.cluster_queue.as_deref().unwrap_or_default()
}

/// `2nd of 5 in line`, unless it waits alone.
pub fn place(decision: &Decision) -> Option<String> {
    let (place, length) = decision.place.filter(|(_, length)| *length > 1)?;
    let suffix = match (place % 100, place % 10) {
        (11..=13, _) | (_, 0 | 4..) => "th",
        (_, last) => ["st", "nd", "rd"][last - 1],
    };
    Some(format!("{place}{suffix} of {length} in line"))
}

/// What Kueue would do with a workload that it would hold.
pub fn forecast(decision: &Decision) -> String {
    if decision.is_never() {
        return "Kueue would never admit it, even with every queue empty".into();
    }
    [format!("it would wait in ClusterQueue {}", queue_name(decision))]
        .into_iter()
        .chain(place(decision))
        .join(", ")
}

fn flavors(admission: &QueueAdmission) -> Option<String> {
    let names = admission.flavors().collect_vec();
    let noun = if names.len() == 1 { "flavor" } else { "flavors" };
    (!names.is_empty()).then(|| format!("{noun} {}", names.iter().join(" and ")))
}

/// The start of a sentence about the pods of a workload that gets flavors.
pub fn once_admitted(decision: &Decision) -> Option<String> {
    let admission = decision.admission.as_ref().or(decision.if_idle.as_ref())?;
    Some(format!("once Kueue has admitted it with {}", flavors(admission)?))
}

pub fn admission(workload: &Ref, decision: &Decision) -> Option<String> {
    let admission = decision.admission.as_ref().filter(|_| decision.verdict > QueueVerdict::Unknown)?;
    let with = flavors(admission).map(|flavors| format!(", with {flavors}")).unwrap_or_default();
    let condition = if decision.causes.is_empty() { "" } else { ", if its admission checks approve" };
    Some(format!(
        "Kueue admits {} to ClusterQueue {}{with}{condition}.",
        typed_name(workload),
        queue_name(decision)
    ))
}

/// Another object, with its namespace if that is not the Workload's.
fn other(decision: &Decision, object: &Ref) -> String {
    title(object.namespace != decision.workload.metadata.namespace, object)
}

pub fn victims(decision: &Decision) -> String {
    truncated_list(
        decision.victims.iter().map(|victim| victim.owner()).ordered().map(|owner| other(decision, &owner)),
        4,
    )
}

/// `12 cpu`, `3 pods`.
fn so_much(resource: &str, milli: i128) -> String {
    if resource == PODS {
        count((milli / 1000) as usize, "pod")
    } else {
        format!("{} {resource}", amount(resource, milli))
    }
}

pub fn blockers(cluster: &Cluster, decision: &Decision) -> Vec<Blocker> {
    let causes = decision.causes.iter().map(|cause| blocker(cluster, decision, cause));
    let mut all = causes.unique_by(|blocker| blocker.message.clone()).collect_vec();
    if decision.verdict == QueueVerdict::Unknown {
        let said = decision
            .workload
            .objection()
            .map(|said| Blocker::new(RULE, format!("Kueue says{}", quoted(said))));
        all.extend(said.map(|said| said.blaming([decision.workload.metadata.reference()])));
    }
    all
}

fn blocker(cluster: &Cluster, decision: &Decision, cause: &Cause) -> Blocker {
    let (workload, queue) = (&decision.workload, queue_name(decision));
    let (namespace, its_queue) = (&workload.metadata.namespace, Kind::ClusterQueue.reference("", queue));
    let say = |message: String, blamed: Ref| Blocker::new(RULE, message).blaming([blamed]);
    let flavor_ref = |name: &str| Kind::ResourceFlavor.reference("", name);
    let of_flavor = |message, flavor: &Text| say(message, its_queue.clone()).blaming([flavor_ref(flavor)]);
    // A LimitRange's objection names a container, so it is worded with the pod set that has it.
    let offending_pod = || {
        let mut pods = workload.spec.pod_sets.iter().map(|set| pod_as_read(cluster, namespace, set));
        pods.find(|(_, objections)| objections.contains(cause)).map(|(pod, _)| pod).unwrap_or_default()
    };
    match cause {
        Cause::NoPriorityClass(name) => {
            no_class(cluster, RULE, Kind::WorkloadPriorityClass, name, &cluster.workload_priority_classes.names())
        }
        Cause::NoLocalQueue(name) => {
            let known = cluster.local_queues.names_within(namespace);
            let lack = match name.as_str() {
                "" => format!("it lacks the label {QUEUE_NAME}, so it is in no queue"),
                _ => format!("LocalQueue {name} does not exist"),
            };
            let next = match (spelling::closest(name, &known), &known[..]) {
                (Some(near), _) if !name.is_empty() => format!("did you mean {near}?"),
                (_, []) => format!("namespace {namespace} has no LocalQueue"),
                _ => format!("namespace {namespace} has LocalQueue {}", truncated_list(&known, 6)),
            };
            let blamed = if name.is_empty() { workload.owner() } else { Kind::LocalQueue.reference(namespace, name) };
            say(format!("{lack}; {next}"), blamed)
        }
        Cause::NoClusterQueue(name) => {
            let (local, others) = (&workload.spec.queue_name, the_ones_that_exist(&cluster.cluster_queues.names()));
            say(format!("LocalQueue {local} leads to ClusterQueue {name}, which does not exist; {others}"), its_queue)
                .blaming([Kind::LocalQueue.reference(namespace, local)])
        }
        Cause::NoFlavor(name) => say(
            format!("ClusterQueue {queue} admits nothing, since it lists ResourceFlavor {name}, which does not exist"),
            flavor_ref(name),
        )
        .blaming([its_queue]),
        Cause::CheckInactive(name) => {
            let state = if cluster.admission_checks.named(name).is_some() { "is not active" } else { "does not exist" };
            let message = format!("ClusterQueue {queue} admits nothing, since its AdmissionCheck {name} {state}");
            say(message, Kind::AdmissionCheck.reference("", name)).blaming([its_queue])
        }
        Cause::NamespaceNotSelected => {
            let selector = cluster.cluster_queues.named(queue).and_then(|own| own.spec.namespace_selector.as_ref());
            let message = match selector {
                Some(selector) => format!("ClusterQueue {queue} takes only namespaces with {selector}, and {namespace} is not one"),
                None => format!("ClusterQueue {queue} has no namespaceSelector, so it takes no namespace; {{}} would take all"),
            };
            say(message, its_queue)
        }
        Cause::LimitRange(refusal) => Blocker { rule: RULE, ..super::refusal(cluster, &offending_pod(), refusal) },
        Cause::DefaultAboveLimit { range, container, resource, request, limit } => {
            let message = format!(
                "Kueue gives {} the default {resource} request of LimitRange {}, and {request} is above its limit of {limit}",
                container_name(&offending_pod(), *container),
                range.name
            );
            say(message, range.clone()).at(resource_path(*container, Side::Limit, resource))
        }
        Cause::NotCovered { resource, wanted } => {
            let wanted = so_much(resource, *wanted);
            say(format!("it needs {wanted}, which is not among the coveredResources of ClusterQueue {queue}"), its_queue)
        }
        Cause::FlavorTaint { flavor, taint } => {
            of_flavor(format!("flavor {flavor} has the taint {taint}, which it does not tolerate"), flavor).at("spec.tolerations")
        }
        Cause::FlavorAffinity { flavor, wanted, is_selector } => {
            let labels = cluster.flavors.named(flavor).map(|own| &own.spec.node_labels);
            let (key, value) = (&wanted.key, labels.and_then(|own| own.get(&wanted.key)).cloned().unwrap_or_default());
            let path = if *is_selector { format!("spec.nodeSelector[{key}]") } else { "spec.affinity.nodeAffinity".into() };
            of_flavor(format!("it wants nodes with {wanted}, and flavor {flavor} has {key}={value}"), flavor).at(path)
        }
        Cause::OverMaximum(Shortage { flavor, resource, wanted, available, is_by_borrowing_limit }) => {
            let is_in_cohort = cluster.cluster_queues.named(queue).is_some_and(|own| !own.parent().is_empty());
            let how = match (is_by_borrowing_limit, is_in_cohort) {
                (true, _) => ", by its borrowingLimit",
                (_, true) => ", with all that its cohort can lend",
                _ => "",
            };
            let (wanted, most) = (so_much(resource, *wanted), amount(resource, *available));
            of_flavor(format!("it needs {wanted}, and ClusterQueue {queue} can have at most {most} of flavor {flavor}{how}"), flavor)
        }
        Cause::Stopped(stopped) if *stopped == workload.metadata.reference() => {
            say(format!("its Workload {} is deactivated, and stays out until spec.active is true", stopped.name), stopped.clone())
        }
        Cause::Stopped(stopped) => {
            say(format!("{} {} is stopped, and admits nothing until its stopPolicy is None", stopped.kind, stopped.name), stopped.clone())
        }
        Cause::BehindHead { head, can_never_start } => {
            let why = match cluster.cluster_queues.named(queue).is_some_and(|own| own.is_strict()) {
                true => "is StrictFIFO, and tries nothing else until it has admitted",
                false => "keeps trying, in vain, to admit",
            };
            let outlook = if *can_never_start { ", which can never start; the line stands still until that is mended or deleted" } else { "" };
            say(format!("ClusterQueue {queue} {why} {}{outlook}", other(decision, head)), head.clone()).blaming([its_queue])
        }
        Cause::QuotaInUse(shortage, holdings) => in_use(decision, shortage, holdings, its_queue.clone()),
        Cause::KeptForHead { head, queue: theirs } => {
            let message = format!(
                "the cohort's spare quota is set aside for {}, which is first in line in the StrictFIFO ClusterQueue {theirs}",
                other(decision, head)
            );
            say(message, its_queue).blaming([head.clone()])
        }
        Cause::AdmissionCheck(name) => {
            let state = workload.status.admission_checks.iter().find(|check| check.name == *name);
            let said = state.map(|check| quoted(&check.message)).unwrap_or_default();
            let message = format!("there is quota for it, but AdmissionCheck {name} has to approve it first{said}");
            say(message, Kind::AdmissionCheck.reference("", name))
        }
    }
}

fn in_use(decision: &Decision, shortage: &Shortage, holdings: &[Holding], queue: Ref) -> Blocker {
    const MAX_NAMED: usize = 2;
    let Shortage { flavor, resource, wanted, available, .. } = shortage;
    let free = if *available == 0 { "none".into() } else { format!("only {}", amount(resource, *available)) };
    let mut message = format!(
        "it needs {}, and ClusterQueue {} has {free} free in flavor {flavor}",
        so_much(resource, *wanted),
        queue.name
    );
    let named = &holdings[..holdings.len().min(MAX_NAMED)];
    if !named.is_empty() {
        let shares = named.iter().map(|holding| {
            format!("{} holds {}", other(decision, &holding.owner), amount(resource, holding.amount))
        });
        let rest = match holdings.len() - named.len() {
            0 => None,
            1 => Some("and 1 more holds the rest".to_owned()),
            more => Some(format!("and {more} more hold the rest")),
        };
        message += &format!("; {}", shares.chain(rest).join(", "));
    }
    Blocker::new(RULE, message)
        .blaming([queue].into_iter().chain(named.iter().map(|holding| holding.owner.clone())))
}

/// A cause in a few words: with its queue, and then in a form that holds for many queues.
pub fn gist(decision: &Decision) -> (String, String) {
    let queue = queue_name(decision);
    // A flavor that it cannot use matters less than one that is too small or in use.
    let cause = decision
        .causes
        .iter()
        .min_by_key(|cause| matches!(cause, Cause::FlavorTaint { .. } | Cause::FlavorAffinity { .. }));
    let in_queue = |words: &dyn Fn(&str) -> String| (words(&format!("queue {queue}")), words("its queue"));
    let (specific, shared) = match cause.filter(|_| decision.holds()) {
        Some(Cause::NoPriorityClass(name)) => {
            (format!("priority class {name} does not exist"), "its priority class does not exist".into())
        }
        Some(Cause::NoLocalQueue(name)) if name.is_empty() => {
            in_queue(&|_| format!("it lacks the label {QUEUE_NAME}"))
        }
        Some(Cause::NoLocalQueue(name)) => {
            (format!("LocalQueue {name} does not exist"), "its LocalQueue does not exist".into())
        }
        Some(Cause::NoClusterQueue(_)) => in_queue(&|queue| format!("{queue} does not exist")),
        Some(Cause::NoFlavor(_)) => in_queue(&|queue| format!("{queue} lists a missing flavor")),
        Some(Cause::CheckInactive(_)) => in_queue(&|queue| format!("{queue} has an inactive check")),
        Some(Cause::NamespaceNotSelected) => {
            in_queue(&|queue| format!("{queue} does not take its namespace"))
        }
        Some(Cause::LimitRange(_) | Cause::DefaultAboveLimit { .. }) => {
            in_queue(&|_| "it breaks a LimitRange".into())
        }
        Some(Cause::NotCovered { resource, .. }) => {
            in_queue(&|queue| format!("{queue} does not cover {resource}"))
        }
        Some(Cause::FlavorTaint { .. } | Cause::FlavorAffinity { .. }) => {
            in_queue(&|queue| format!("no flavor of {queue} suits it"))
        }
        Some(Cause::OverMaximum(Shortage { resource, .. })) => {
            in_queue(&|queue| format!("it needs more {resource} than {queue} can have"))
        }
        Some(Cause::Stopped(stopped)) if stopped.kind == Kind::KueueWorkload.name() => {
            in_queue(&|_| "until it is reactivated".into())
        }
        Some(Cause::Stopped(stopped)) => {
            (format!("while queue {} is stopped", stopped.name), "while its queue is stopped".into())
        }
        Some(Cause::BehindHead { head, .. }) => {
            (format!("behind {} in queue {queue}", typed_name(head)), "behind the head of its queue".into())
        }
        Some(Cause::QuotaInUse(Shortage { resource, .. }, _)) => {
            in_queue(&|queue| format!("for {resource} quota in {queue}"))
        }
        Some(Cause::KeptForHead { queue, .. }) => {
            (format!("for the head of queue {queue}"), "for the head of another queue".into())
        }
        Some(Cause::AdmissionCheck(name)) => in_queue(&|_| format!("for admission check {name}")),
        None if decision.verdict == QueueVerdict::Unknown => {
            let local = &decision.workload.spec.queue_name;
            let said = decision.workload.objection().map(|said| format!("Kueue says{}", quoted(said)));
            (
                said.unwrap_or_else(|| format!("Kueue holds it in LocalQueue {local}")),
                "Kueue holds it, for an unknown cause".into(),
            )
        }
        None => in_queue(&|_| "Kueue is about to admit it".into()),
    };
    let lead = match decision.verdict {
        QueueVerdict::Never => "can never start: ",
        QueueVerdict::Waits => "waits ",
        _ => "",
    };
    (format!("{lead}{specific}"), format!("{lead}{shared}"))
}

pub fn doubts(cluster: &Cluster, doubts: &[Doubt]) -> String {
    let unread =
        doubts.iter().filter_map(|doubt| if let Doubt::Unread(kind) = doubt { Some(*kind) } else { None });
    let (forbidden, left_out): (Vec<_>, Vec<_>) = unread.partition(|kind| {
        matches!(cluster.coverage.reach(*kind), KindCoverage::Only { gap: UnreadReason::Forbidden, .. })
    });
    let names = |kinds: Vec<Kind>| {
        Some(kinds.into_iter().map(Kind::resource).join(", ")).filter(|names| !names.is_empty())
    };
    let forbidden = names(forbidden).map(|kinds| format!("no permission to list {kinds} across the cluster"));
    let left_out = names(left_out).map(|kinds| format!("not all {kinds} were read"));
    let others = doubts.iter().filter_map(|doubt| {
        Some(match doubt {
            Doubt::Unread(_) => return None,
            Doubt::Topology => "topology-aware scheduling is not modelled".into(),
            Doubt::FairSharing => "fair sharing is not modelled".into(),
            Doubt::Check { name, controller } => {
                format!("AdmissionCheck {name} is answered by {controller}, which is not modelled")
            }
            Doubt::ConvertedRequests => {
                "how Kueue's settings convert its requests or device claims is not modelled".into()
            }
            Doubt::ElasticJob => "elastic Jobs are not modelled".into(),
            Doubt::GatedPods => "Kueue admits its pods as they are created, which is not modelled".into(),
            Doubt::Integration => {
                "only Kueue's settings say whether it manages this kind, and they were not read".into()
            }
            Doubt::Backoff => "it was evicted, and Kueue tries it again after a back-off".into(),
            Doubt::CohortCycle => "the cohorts above its queue are each other's parents".into(),
            Doubt::InactiveQueue(said) => format!("its ClusterQueue is inactive{}", quoted(said)),
            Doubt::Overdue => "there seems to be quota for it, and yet it has been held for minutes".into(),
            Doubt::NeedsToleration => {
                "its pods fit only on tainted nodes, so they run only if its flavor adds a toleration".into()
            }
            Doubt::NoWorkload => "it has no Workload, so check that Kueue's controller runs".into(),
        })
    });
    forbidden.into_iter().chain(left_out).chain(others).join("; ")
}

/// Names the flavor that sent a pod to nodes that do not exist, or whose taint it does not tolerate.
pub(super) fn blame_flavor(
    cluster: &Cluster,
    pod: &Pod,
    nodes: &NodeSet,
    reason: &Reason,
    blocker: &mut Blocker,
) {
    let (flavor, deed) = match reason {
        Reason::NodeSelector(wanted) => (cluster.flavor_behind(pod, &wanted.key), "added that selector"),
        Reason::Taint(taint) if !taint.is_system() => {
            let selects_them = |key: &Text, value: &Text| {
                nodes.iter().all(|node| cluster.node(node).metadata.labels.get(key) == Some(value))
            };
            let mut selected = pod.spec.node_selector.iter().filter(|(key, value)| selects_them(key, value));
            let flavor = selected.find_map(|(key, _)| cluster.flavor_behind(pod, key));
            (flavor, "sends the pod to these nodes, and adds no toleration for them")
        }
        _ => return,
    };
    if let Some(flavor) = flavor {
        blocker.message += &format!("{BREAK}Kueue's flavor {} {deed}", flavor.metadata.name);
        blocker.objects.insert(0, flavor.metadata.reference());
    }
}
