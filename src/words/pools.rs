//! Sentences for what stops an autoscaler's pool from adding a node, and for what that hangs on.

use itertools::Itertools;

use super::{
    Blocker, amount, blocker, blockers, count, duration, group_text, quoted, reason, truncated_list,
};
use crate::{
    cluster::{Autoscaler, Cluster, NodeSet},
    model::{ARCH, AUTOSCALER_STATUS, Kind, NodePool, PODS, Pod, Text, ZONE},
    simulation::{DomainRuleKind, NoNode, PoolBlock, Trial, UnknownInput, Values},
};

/// The suffix that EKS gives the Auto Scaling group of a managed node group: a dash and a UUID.
const EKS_SUFFIX_LENGTH: usize = 37;

/// A pool or group as people call it: without GKE's URL, or what EKS and eksctl put around it.
pub fn pool_name(name: &str) -> &str {
    let of_gke = || name.rsplit_once("/instanceGroups/").map(|(_, group)| group);
    let of_eks = || {
        let (group, uuid) = name.split_at_checked(name.len().checked_sub(EKS_SUFFIX_LENGTH)?)?;
        group.strip_prefix("eks-").filter(|_| uuid.starts_with('-') && uuid.matches('-').count() == 5)
    };
    let of_eksctl = || Some(name.split_once("-nodegroup-")?.1.rsplit_once("-NodeGroup")?.0);
    of_gke().or_else(of_eks).or_else(of_eksctl).unwrap_or(name)
}

/// `pool web`, or `pools web, spot and 2 more`.
pub fn pool_names<'a>(pools: impl IntoIterator<Item = &'a Text>) -> String {
    let names = pools.into_iter().map(|pool| pool_name(pool)).unique().collect_vec();
    format!("{} {}", if names.len() == 1 { "pool" } else { "pools" }, truncated_list(names, 2))
}

/// The message leaves out the pool's name, so that pools with one cause can share it.
pub fn pool_blocker(cluster: &Cluster, pod: &Pod, block: &PoolBlock) -> Blocker {
    let own_rule = match block.by {
        Autoscaler::Karpenter => "Karpenter",
        Autoscaler::ClusterAutoscaler => "ClusterAutoscaler",
    };
    let say = |message: &str| Blocker::new(own_rule, message);
    let mut found = match &block.cause {
        NoNode::DaemonPod => say("a DaemonSet's pod belongs to one node, so none is added for it"),
        NoNode::ReservedSelector(key) => {
            let message = format!("Karpenter adds no node for a pod that selects by {key}");
            Blocker::new("NodeAffinity", message).at(selector_path(pod, key))
        }
        NoNode::AvoidsPools => Blocker::new("NodeAffinity", "the pod demands a node that is in no NodePool")
            .at("spec.affinity.nodeAffinity"),
        NoNode::Claim(problem) => blocker(cluster, pod, &NodeSet::default(), problem),
        NoNode::DeviceClaims => {
            Blocker::new("DynamicResources", "Karpenter adds no node for a pod that has resourceClaims")
                .at("spec.resourceClaims")
        }
        NoNode::FitsWithoutExpendablePods(cutoff) => say(&format!(
            "cluster-autoscaler finds room for it in place of pods below priority {cutoff}, and leaves that to preemption"
        )),
        NoNode::Stopped(workload) => {
            say(&format!("the autoscaler itself, {}, has no ready pod", super::title(true, workload)))
                .blaming([workload.clone()])
        }
        NoNode::ClusterLimit { flag, most } => {
            say(&format!("one more node would pass cluster-autoscaler's --{flag} of {most}"))
        }
        NoNode::Expendable(cutoff) => say(&format!(
            "its priority of {} is below cluster-autoscaler's --expendable-pods-priority-cutoff of {cutoff}",
            pod.spec.priority()
        ))
        .at("spec.priorityClassName"),
        NoNode::ClusterUnhealthy => say("cluster-autoscaler has halted, since too many nodes are not Ready"),
        NoNode::NotReady { class: Some(class), message } => {
            say(&format!("its {} {} is not ready{}", class.kind, class.name, quoted(message)))
                .blaming([class.clone()])
        }
        NoNode::NotReady { message, .. } => say(&format!("not ready{}", quoted(message))),
        NoNode::Static => say("spec.replicas fixes its size"),
        NoNode::Taint(taint) => {
            Blocker::new("TaintToleration", reason::untolerated(pod, taint)).at("spec.tolerations")
        }
        NoNode::HostPort { port, daemon_set } => {
            let message = format!("DaemonSet {} would hold host port {port} on a new node", daemon_set.name);
            Blocker::new("NodePorts", message).blaming([daemon_set.clone()]).at("spec.containers")
        }
        NoNode::Label { key, wanted, offered, claim } => {
            let pool = block.pool.as_ref().and_then(|name| cluster.node_pools.named(name));
            let has = offer(pool.map(|pool| &**pool), key, wanted, offered.as_ref());
            match claim {
                Some(claim) => Blocker::new(
                    "VolumeBinding",
                    format!("claim {claim} needs {}; {has}", label(key, wanted)),
                )
                .blaming([Kind::PersistentVolumeClaim.reference(&pod.metadata.namespace, claim)])
                .at("spec.volumes"),
                None => Blocker::new("NodeAffinity", format!("the pod wants {}; {has}", label(key, wanted)))
                    .at(selector_path(pod, key)),
            }
        }
        NoNode::Topology { key, rule } => {
            let (plugin, name, path) = match rule {
                DomainRuleKind::Spread => ("PodTopologySpread", "the spread", "topologySpreadConstraints"),
                DomainRuleKind::Affinity => ("InterPodAffinity", "pod affinity", "affinity.podAffinity"),
                DomainRuleKind::AntiAffinity => {
                    ("InterPodAffinity", "pod anti-affinity", "affinity.podAntiAffinity")
                }
            };
            Blocker::new(plugin, format!("{name} by {key} allows no node that it could launch"))
                .at(format!("spec.{path}"))
        }
        NoNode::NoType(wanted) => {
            let labels = truncated_list(wanted.iter().map(|(key, values)| label(key, values)), 3);
            Blocker::new("NodeAffinity", format!("no instance type is on offer with {labels}"))
        }
        NoNode::TooLarge { resource, wanted, daemons, most } => {
            Blocker::new("NodeResourcesFit", too_large(resource, *wanted, *daemons, *most))
        }
        NoNode::MinValues { key, wanted, found } => say(&format!(
            "its minValues asks for {wanted} values of {key}; the types that serve have {found}"
        )),
        NoNode::Limit { resource, limit, used, needed } => say(&format!(
            "at its limit of {limit} {resource} (spec.limits): it has {}, and one more node makes {}",
            amount(resource, *used),
            amount(resource, *needed)
        )),
        NoNode::MaxSize(most) => {
            say(&format!("at its maximum of {}, which is set in the cloud", count(*most, "node")))
        }
        NoNode::Backoff(error) => say(&format!("in backoff after a failed scale-up{}", quoted(error))),
        NoNode::GroupUnhealthy => say("unhealthy, since too many of its nodes are not Ready"),
        NoNode::Unschedulable(trial) => unschedulable(pod, trial),
    };
    found.objects.splice(..0, block.object.clone());
    found.managed_by = found.managed_by.or_else(|| cluster.managed_by(block.object.as_ref()?));
    found
}

fn unschedulable(pod: &Pod, Trial { cluster, group }: &Trial) -> Blocker {
    let message = format!("on a new node: {}", group_text(cluster, pod, group));
    let first = blockers(cluster, pod, group).into_iter().next();
    let mut found = Blocker { message, ..first.unwrap_or_else(|| Blocker::new("NodeAffinity", "")) };
    // The node that was tried does not exist.
    found.objects.retain(|object| !matches!(object.known_kind(), Some(Kind::Node | Kind::CSINode)));
    found
}

fn too_large(resource: &str, wanted: i128, daemons: i128, most: i128) -> String {
    let shared = match daemons {
        0 => String::new(),
        _ => format!(", and DaemonSets {}", amount(resource, daemons)),
    };
    let needed = amount(resource, wanted - daemons);
    match most {
        _ if resource == PODS => "its DaemonSets leave no room for another pod".into(),
        ..=0 => format!("the pod needs {needed} {resource}; no instance type that is allowed has any"),
        _ => format!(
            "the pod needs {needed} {resource}{shared}; the largest instance type that is allowed has {}",
            amount(resource, most)
        ),
    }
}

fn selector_path(pod: &Pod, key: &str) -> String {
    if pod.spec.node_selector.has(key) {
        format!("spec.nodeSelector[{key}]")
    } else {
        "spec.affinity.nodeAffinity".into()
    }
}

fn label(key: &str, values: &Values) -> String {
    match values {
        Values::Only(listed) if listed.is_empty() => format!("no label {key}"),
        Values::Only(listed) if listed.len() > 1 => format!("{key} in ({})", truncated_list(listed, 3)),
        _ => values.requirements(key).iter().join(" and "),
    }
}

/// What a pool has in place of the label that is wanted, and which setting says so.
fn offer(pool: Option<&NodePool>, key: &str, wanted: &Values, offered: Option<&Values>) -> String {
    let values = match offered {
        None => return "its nodes get no such label".into(),
        Some(Values::Only(listed)) if listed.is_empty() => return "its nodes get no such label".into(),
        Some(Values::Only(listed)) => truncated_list(listed, 3),
        Some(others) => label(key, others),
    };
    let Some(template) = pool.map(|pool| &pool.spec.template) else { return format!("it has {values}") };
    let mut stated = template.spec.requirements.iter().filter(|own| own.key == key).peekable();
    let is_stated = stated.peek().is_some();
    let admits = |value: &Text| stated.clone().all(|own| own.requirement().accepts(Some(value)));
    let is_admitted = matches!(wanted, Values::Only(listed) if listed.iter().any(admits));
    let class = &template.spec.node_class_ref;
    if is_stated && !is_admitted {
        format!("its requirements allow only {values}")
    } else if !template.metadata.labels.has(key) && matches!(key, ZONE | ARCH) {
        format!("{} {} leaves it only {values}", class.kind, class.name)
    } else {
        format!("its nodes get {values}")
    }
}

/// What an answer hangs on, and how to supply it.
pub fn doubt(pool: Option<&Text>, doubt: &UnknownInput) -> String {
    doubt_among(pool, doubt)
}

pub fn doubt_among<'a>(pools: impl IntoIterator<Item = &'a Text>, doubt: &UnknownInput) -> String {
    let pools = pools.into_iter().collect_vec();
    let pools = if pools.is_empty() { "the pool".into() } else { pool_names(pools) };
    match doubt {
        UnknownInput::Unread(Autoscaler::Karpenter) => format!(
            "Karpenter runs here, but its pools were not read; \
             that takes permission to list {} and {}, or a snapshot with them",
            Kind::NodePool.resource(),
            Kind::NodeClaim.resource()
        ),
        UnknownInput::Unread(Autoscaler::ClusterAutoscaler) => format!(
            "cluster-autoscaler runs here, but its node groups were not read; \
             that takes permission to get ConfigMap {AUTOSCALER_STATUS}, or a snapshot with it"
        ),
        UnknownInput::UnseenType => format!(
            "no instance type seen in the cluster would serve in {pools}, but another might; \
             --instance-types FILE lists them"
        ),
        UnknownInput::UnseenDomain(key) => format!(
            "{pools} may launch in a {key} that no node shows; --instance-types FILE lists the offerings"
        ),
        UnknownInput::UnseenLabel(key) => {
            format!("only the cloud knows which nodes of {pools} get the label {key}")
        }
        UnknownInput::ByChance => {
            format!(
                "the scheduler would accept only some of the nodes that {pools} may add, and chance decides"
            )
        }
        UnknownInput::Prices => {
            format!("no prices are known for {pools}; --instance-types FILE can give each offering one")
        }
        UnknownInput::EmptyGroup => {
            format!("with no node in {pools}, only the cloud knows the labels, taints and size of a new one")
        }
        UnknownInput::UnmatchedNodes => {
            format!(
                "neither names nor labels tell which nodes are in {pools}, so a new one cannot be foreseen"
            )
        }
        UnknownInput::UnreadableFlag(name) => {
            format!("cluster-autoscaler's pod sets --{name}, but does not show its value")
        }
        UnknownInput::UnseenPods => "the pods and their budgets could not all be read".into(),
        UnknownInput::UnseenVolumes => "the volumes could not be read, and one may exist only there".into(),
        UnknownInput::StaleStatus(seconds) => format!(
            "cluster-autoscaler last wrote its status {} ago; check that it is running",
            duration(*seconds)
        ),
    }
}
