//! The kubelet's own admission. It fails the pod, so a cause that the scheduler does not see repeats for ever.

use itertools::Itertools;

use crate::{
    cluster::{Behaviour, Cluster, Counting, Rejections, pod_total},
    model::{CPU, Condition, Effect, MEMORY, Node, OS, Pod, Resources, Taint, Text},
    scheduler::{self, Filtered, Group, Reason},
    sorting::Ordered,
};

/// From this priority on, a kubelet makes room for a pod and admits it under pressure.
const MIN_CRITICAL_PRIORITY: i32 = 2_000_000_000;
/// One rejection may be a race with the scheduler.
const MIN_REPEATS: usize = 2;

#[derive(Clone, Debug)]
pub enum Rejection {
    /// The rules that it shares with the scheduler, which a `nodeName` has skipped.
    Unfit(Group),
    /// `spec.os`, or the pod's own label, names another system than the node's.
    System {
        wanted: Text,
        actual: Text,
        by_label: bool,
    },
    SupplementalGroups,
    PodLevelResourcesOnWindows,
    UndeclaredFeature(&'static str),
    /// The node's condition.
    Pressure(&'static str),
    /// It has rejected this pod, or its siblings before it.
    Recorded(Rejections),
}

impl Rejection {
    /// What the kubelet writes in the pod's `status.reason`.
    pub fn reason(&self) -> Text {
        match self {
            Self::Unfit(group) => match group.reasons.first() {
                Some(Reason::Insufficient(shortage)) => return format!("OutOf{}", shortage.resource).into(),
                first => first.map_or("", Reason::rule),
            },
            Self::System { by_label: true, .. } => "PodOSSelectorNodeLabelDoesNotMatch",
            Self::System { .. } => "PodOSNotSupported",
            Self::SupplementalGroups => "SupplementalGroupsPolicyNotSupported",
            Self::PodLevelResourcesOnWindows => "PodLevelResourcesNotSupported",
            Self::UndeclaredFeature(_) => "PodFeatureUnsupported",
            Self::Pressure(_) => "Evicted",
            Self::Recorded(recorded) => recorded.reason.as_str(),
        }
        .into()
    }
}

fn is_critical(pod: &Pod) -> bool {
    pod.is_mirror() || pod.spec.priority() >= MIN_CRITICAL_PRIORITY
}

/// For a pod that names its node, and is not in the cluster yet. Cordons and NoSchedule taints do not count.
pub(super) fn of_named_node(cluster: &Cluster, pod: &Pod) -> Option<Rejection> {
    let node = cluster.node_index.id(&pod.node).filter(|node| cluster.node(*node).failure().is_none())?;
    let unbound = pod.unscheduled();
    let Group { nodes, reasons } =
        Filtered::without_profile(cluster, &unbound).group([node].into_iter().collect());
    let counts = |reason: &Reason| match reason {
        // An extended resource that the node lacks altogether is taken for one of the whole cluster.
        Reason::Insufficient(shortage) if shortage.allocatable == 0 && shortage.resource.contains('/') => {
            false
        }
        Reason::Insufficient(shortage) => shortage.too_small || !is_critical(pod),
        Reason::Taint(taint) => taint.effect == Effect::NoExecute,
        Reason::NodeSelector(_) | Reason::NodeAffinity(_) | Reason::Port { .. } => true,
        _ => false,
    };
    // The kubelet names a shortage before anything else.
    let reasons =
        reasons.into_iter().filter(counts).ordered_by_key(|one| !matches!(one, Reason::Insufficient(_)));
    let reasons = reasons.collect_vec();
    (!reasons.is_empty()).then_some(Rejection::Unfit(Group { nodes, reasons }))
}

/// For any pod that has a node.
pub(super) fn of(cluster: &Cluster, pod: &Pod) -> Option<Rejection> {
    if let Some(recorded) = Rejections::of(pod) {
        return Some(Rejection::Recorded(recorded));
    }
    // A kubelet reports on a pod as soon as it has admitted it.
    if pod.status.start_time.is_some() || !pod.status.container_statuses.is_empty() {
        return None;
    }
    let node = cluster.nodes.named(&pod.node);
    let computed =
        node.and_then(|node| for_lack_of_support(cluster, node, pod).or_else(|| pressure(node, pod)));
    computed.or_else(|| {
        let earlier = cluster.rejections(&pod.metadata.controller_ref()?, &pod.node)?;
        (earlier.count >= MIN_REPEATS).then_some(Rejection::Recorded(earlier))
    })
}

/// Whether `for_lack_of_support` could find something in this pod that the scheduler does not look at.
pub(super) fn may_lack_support(cluster: &Cluster, pod: &Pod) -> bool {
    let systems = cluster.node_index.topology(OS);
    pod.spec.os.is_some()
        || pod.metadata.labels.has(OS)
        || has_strict_groups(pod)
        || (pod.spec.resources != Resources::default() && systems.domains() > 1)
}

/// The kubelet's own version decides, not the control plane's.
pub(super) fn for_lack_of_support(cluster: &Cluster, node: &Node, pod: &Pod) -> Option<Rejection> {
    let kubelet_has = |behaviour| cluster.kubelet_version(node).has(behaviour);
    let is_windows = || node.metadata.labels.get(OS).is_some_and(|system| system == "windows");
    if let Some(wrong) = wrong_system(node, pod) {
        Some(wrong)
    } else if has_strict_groups(pod)
        && kubelet_has(Behaviour::PodSecurityContextPolicies)
        && !cluster.coverage.lacks_security_fields()
        && !node.status.features.supplemental_groups_policy
    {
        Some(Rejection::SupplementalGroups)
    } else if pod.spec.resources != Resources::default()
        && is_windows()
        && kubelet_has(Behaviour::PodLevelResources)
    {
        Some(Rejection::PodLevelResourcesOnWindows)
    } else {
        let undeclared = scheduler::needed_features(pod).find(|feature| !node.declares(feature))?;
        kubelet_has(Behaviour::NodeDeclaredFeatures).then_some(Rejection::UndeclaredFeature(undeclared))
    }
}

fn has_strict_groups(pod: &Pod) -> bool {
    pod.spec.security().supplemental_groups_policy.as_deref() == Some("Strict")
}

fn wrong_system(node: &Node, pod: &Pod) -> Option<Rejection> {
    let actual = node.metadata.labels.get(OS)?;
    let label = pod.metadata.labels.get(OS).map_or("", Text::as_str);
    let (wanted, by_label) = [(label, true), (pod.spec.os_name(), false)]
        .into_iter()
        .find(|(wanted, _)| !wanted.is_empty() && *wanted != actual.as_str())?;
    Some(Rejection::System { wanted: wanted.into(), actual: actual.clone(), by_label })
}

fn pressure(node: &Node, pod: &Pod) -> Option<Rejection> {
    let mut conditions = ["DiskPressure", "PIDPressure", "MemoryPressure"].into_iter();
    let condition = conditions.find(|condition| Condition::holds(&node.status.conditions, condition))?;
    let requests = pod_total(pod, Counting::Requests);
    let bears_it = condition == "MemoryPressure"
        && (requests.units(CPU) > 0
            || requests.units(MEMORY) > 0
            || pod.spec.tolerates(&Taint::new("node.kubernetes.io/memory-pressure", Effect::NoSchedule)));
    (!bears_it && !is_critical(pod)).then_some(Rejection::Pressure(condition))
}
