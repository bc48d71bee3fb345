//! Sentences for one step of a fix: what to do, and what it costs.

use itertools::Itertools;

use crate::{
    admission::pod_security::Setting,
    cluster::Cluster,
    fixes::{Action, Field, Figure, FixStep, Loosen, NewNodes, PoolEdit, QueueEdit, Relax, SpecEdit, Why},
    model::{HOSTNAME, QUEUE_NAME, QUEUE_PRIORITY_CLASS, Ref, Text},
    words::{self, count, name_from, truncated_list},
};

/// `deployment/web in shop`.
pub(super) fn full_title(object: &Ref) -> String {
    words::title(true, object)
}

/// A step in the imperative, and what it costs or risks, if anything.
pub(super) fn order(cluster: &Cluster, FixStep { subject, action }: &FixStep) -> (String, Option<String>) {
    let home = &subject.namespace;
    let costing = |order: String, cost: &str| (order, Some(cost.to_owned()));
    let ask_owner = &format!("ask the owner of {} whether it can run that many pods at once", subject.name);
    match action {
        Action::Spec(edit) => spec_edit(edit),
        Action::DeleteUnready(pod) => (format!("after applying, delete the broken pod {}", pod.name), None),
        Action::OneUnavailable => {
            costing("set maxUnavailable: 1".into(), "one pod is then down while it rolls")
        }
        Action::NoSurge { is_only_replica } => costing(
            "set maxSurge: 0 and maxUnavailable: 1, so that an old pod makes room for each new one".into(),
            if *is_only_replica {
                "its only pod is then down while it rolls"
            } else {
                "one pod is then down while it rolls"
            },
        ),
        Action::Recreate => {
            costing("use the Recreate strategy".into(), "every rollout is then a short outage")
        }
        Action::Scale { from, to } if to < from => (format!("scale down to {}", count(*to, "replica")), None),
        Action::Scale { to, .. } => costing(format!("scale {} to {to}", full_title(subject)), ask_owner),
        Action::MinReplicas { autoscaler, to } => {
            costing(format!("raise minReplicas of HorizontalPodAutoscaler {autoscaler} to {to}"), ask_owner)
        }
        Action::Restart => (format!("cordon, then restart {} before draining", full_title(subject)), None),
        Action::Undo { revision } => (
            format!(
                "go back to {}",
                revision.map_or("the last revision".into(), |number| format!("revision {number}"))
            ),
            None,
        ),
        Action::OutOfService(node) => costing(
            format!("once {node} is surely powered off, mark it out of service"),
            "if the node still runs, two pods may write to one disk and corrupt it; remove the taint when the node is back",
        ),
        Action::RemoveFinalizers(pod) => costing(
            format!("remove the finalizers of pod {}", pod.name),
            "that skips their clean-up, so first check whether their controller runs",
        ),
        Action::RestartPod(pod) => {
            (format!("delete pod {}, so that it starts afresh", name_from("", pod)), None)
        }
        Action::DrainFlags(missing) => {
            (format!("drain with {}", missing.iter().map(|flag| flag.name()).join(" ")), None)
        }
        Action::SkipOverdue => costing(
            "drain with --skip-wait-for-delete-timeout=30".into(),
            "the overdue pod stays, and may still be running",
        ),
        Action::Budget(how) => {
            let name = name_from("", subject);
            let give = |setting: &str, cost| costing(format!("give budget {name} {setting}"), cost);
            match how {
                Loosen::OneUnavailable => give(
                    "maxUnavailable: 1",
                    "that budget then lets one pod go at a time, even if it is the only one",
                ),
                Loosen::MinAvailable(least) => {
                    give(&format!("minAvailable: {least}"), "that number does not follow scaling")
                }
                Loosen::UnhealthyMayGo => give(
                    "unhealthyPodEvictionPolicy: AlwaysAllow",
                    "pods that are not ready lose their protection",
                ),
                Loosen::Delete => costing(
                    format!("delete budget {name}"),
                    "any pod that only it selects loses its protection",
                ),
            }
        }
        Action::Renew(_) => ("delete the pod, which is older than its template".into(), None),
        Action::Ungate { gates, .. } => costing(
            format!("remove scheduling gate {}", truncated_list(gates, 3)),
            "whatever set the gate is overruled",
        ),
        Action::LabelNode { node, key, value } => {
            costing(format!("label {node} {key}={value}"), "other pods that want that label may go there too")
        }
        Action::Uncordon(node) => costing(format!("uncordon {node}"), "first find out why it was cordoned"),
        Action::Move(pods) => {
            let names = truncated_list(pods.iter().map(|pod| name_from(home, pod)), 3);
            (
                format!("move pod {names} by deleting {}", if pods.len() == 1 { "it" } else { "them" }),
                Some(format!(
                    "{} on another node",
                    if pods.len() == 1 { "it restarts" } else { "they restart" }
                )),
            )
        }
        Action::DeleteBare(pod) => {
            (format!("delete pod {}", name_from(home, pod)), Some(format!("nothing recreates {}", pod.name)))
        }
        Action::Await(pod) => (format!("wait for terminating pod {} to go", name_from(home, pod)), None),
        Action::AddNodes(NewNodes { like, count: nodes, labels, resources }) => {
            let more = resources.iter().map(|(resource, amount)| format!("{amount} {resource}"));
            let extras = more.chain(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(" and ");
            let nodes = match extras.as_str() {
                "" => words::copies_of(cluster, like, *nodes),
                extras => format!("{} like {like} but with {extras}", count(*nodes, "node")),
            };
            (format!("add {nodes}"), None)
        }
        Action::CreateClaim { name, class } => costing(
            format!("create claim {name} with StorageClass {class}"),
            "it starts empty, and 1Gi is a guess",
        ),
        Action::Reclass { claim, from, to, is_typo, same_provisioner } => {
            let was = if from.is_empty() { String::new() } else { format!(" in place of {from}") };
            let cost = if *same_provisioner {
                "the same provisioner must still make the volume"
            } else {
                "that is another kind of storage"
            };
            (format!("give claim {claim} StorageClass {to}{was}"), (!is_typo).then(|| cost.into()))
        }
        Action::UnpinClaim(claim) => (format!("let claim {claim} choose another node"), None),
        Action::ReuseVolume(volume) => costing(
            format!("remove the claimRef of volume {volume}"),
            "the pod then sees the data of the deleted claim",
        ),
        Action::SetQuota { quota, resource, from, to, is_typo } => (
            format!(
                "{} {resource} of quota {quota} from {from} to {to}",
                if *is_typo { "correct" } else { "raise" }
            ),
            None,
        ),
        Action::CreateServiceAccount(name) => {
            costing(format!("create ServiceAccount {name}"), "it starts with no permissions")
        }
        Action::Pool(edit) => pool_edit(edit),
        Action::Queue(edit) => queue_edit(edit),
        Action::Annotate { key, value } => {
            let of = match subject.kind.as_str() {
                "Node" => format!("node {}", subject.name),
                "Pod" => format!("pod {}", name_from("", subject)),
                _ => format!("the pods of {}", full_title(subject)),
            };
            match value {
                Some(value) => costing(
                    format!("annotate {of} {key}={value}"),
                    "the autoscaler may then evict at any time, and local data is lost",
                ),
                None => costing(format!("take {key} off {of}"), "first find out why it was set"),
            }
        }
    }
}

fn pool_edit(edit: &PoolEdit) -> (String, Option<String>) {
    let evicts = "Karpenter then evicts pods to pack its nodes";
    let (order, cost) = match edit {
        PoolEdit::Limit { pool, resource, from, to } => (
            format!("raise the {resource} limit of pool {pool} from {from} to {to}"),
            "the new nodes cost money",
        ),
        PoolEdit::Allow { pool, key, value } => {
            (format!("allow {key}={value} in pool {pool}"), "other pods may then get such nodes too")
        }
        PoolEdit::ConsolidateAfter { pool, to } => {
            (format!("set consolidateAfter: {to} in pool {pool}"), evicts)
        }
        PoolEdit::ConsolidateUnderutilized { pool } => {
            (format!("set consolidationPolicy: WhenEmptyOrUnderutilized in pool {pool}"), evicts)
        }
        PoolEdit::Budget { pool, to, .. } => {
            (format!("let the disruption budget of pool {pool} allow {to} of its nodes"), evicts)
        }
    };
    (order, Some(cost.into()))
}

fn queue_edit(edit: &QueueEdit) -> (String, Option<String>) {
    let (order, cost) = match edit {
        QueueEdit::Submit { to, is_typo } => (
            format!("set the label {QUEUE_NAME} to {to}"),
            (!is_typo).then_some("that queue's quota may be meant for other work"),
        ),
        QueueEdit::PriorityClass { from, to } => {
            (format!("correct the label {QUEUE_PRIORITY_CLASS} from {from} to {to}"), None)
        }
        QueueEdit::Parallelism { from, to } => (
            format!("lower parallelism from {from} to {to}"),
            Some("that works only if its pods can take turns"),
        ),
        QueueEdit::Cover { queue, resource, quota, .. } => (
            format!("add {resource} to ClusterQueue {queue}, with a quota of {quota}"),
            Some("that is enough for this workload alone"),
        ),
        QueueEdit::Raise { queue, flavor, resource, field, from, to } => (
            format!(
                "in ClusterQueue {queue}, raise the {} for {resource} of flavor {flavor} from {from} to {to}",
                field.name()
            ),
            Some("more quota adds no nodes"),
        ),
        QueueEdit::Relabel { flavor, from, to } => {
            (format!("correct {}={} to {}={} in ResourceFlavor {flavor}", from.0, from.1, to.0, to.1), None)
        }
    };
    (order, cost.map(String::from))
}

fn spec_edit(edit: &SpecEdit) -> (String, Option<String>) {
    let domain = |key: &Text| {
        if key == HOSTNAME { "node".to_owned() } else { key.rsplit('/').next().unwrap_or(key).to_owned() }
    };
    match edit {
        SpecEdit::Rename { field, from, to } => {
            let name = match field {
                Field::NodeLabelKey => "the node label",
                Field::NodeLabelValue(key) => return (format!("correct {key}={from} to {key}={to}"), None),
                Field::TopologyKey => "topologyKey",
                Field::Resource => "the resource",
                Field::Claim => "claimName",
                Field::ServiceAccount => "serviceAccountName",
                Field::PriorityClass => "priorityClassName",
                Field::RuntimeClass => "runtimeClassName",
                Field::Scheduler if to != crate::model::DEFAULT_SCHEDULER => "schedulerName",
                Field::Scheduler => {
                    return (
                        "use the default scheduler".into(),
                        Some(format!("the rules of {from} no longer apply")),
                    );
                }
            };
            match to.as_str() {
                "" => (format!("remove {name} {from}"), Some("the pod gets the default".into())),
                _ => (format!("correct {name} {from} to {to}"), None),
            }
        }
        SpecEdit::Tolerate { taint, instead_of: Some(_), .. } => {
            (format!("correct the toleration to {taint}"), None)
        }
        SpecEdit::Tolerate { taint, .. } => {
            (format!("tolerate {taint}"), Some("the taint may reserve nodes for other work".into()))
        }
        SpecEdit::Amounts { why, figures } => amounts(*why, figures),
        SpecEdit::DropSelector(wanted) => (
            format!("drop {wanted} from nodeSelector"),
            Some("the pod may then run on nodes without it".into()),
        ),
        SpecEdit::PreferNodes { requirements, .. } if requirements.is_empty() => {
            ("remove the empty node affinity".into(), None)
        }
        SpecEdit::PreferNodes { requirements, .. } => (
            format!("prefer {} rather than require it", requirements.iter().join(" and ")),
            Some("the pod may then run on nodes that do not match".into()),
        ),
        SpecEdit::DropResource(resource) => {
            (format!("stop asking for {resource}"), Some("the pod must work without it".into()))
        }
        SpecEdit::EmptyDir(claim) => (
            format!("use an emptyDir in place of claim {claim}"),
            Some("the pod sees none of the claim's data, and what it writes there is lost with it".into()),
        ),
        SpecEdit::Secure(settings) => {
            let mut fields = settings.iter().map(|setting| match setting {
                Setting::NoPrivilegeEscalation => "allowPrivilegeEscalation: false",
                Setting::DropAllCapabilities => "capabilities.drop: [ALL]",
                Setting::RunAsNonRoot => "runAsNonRoot: true",
                Setting::DefaultSeccomp => "seccompProfile.type: RuntimeDefault",
            });
            let cost = match settings.contains(&Setting::RunAsNonRoot) {
                true => {
                    "check that the image works with fewer privileges, and has a numeric user other than root"
                }
                false => "check that the image works with fewer privileges",
            };
            (format!("set {} in securityContext", fields.join(", ")), Some(cost.into()))
        }
        SpecEdit::LeaveToClass(field) => (
            format!("remove {}", field.name()),
            Some(format!("its {} then decides", field.class_kind().name())),
        ),
        SpecEdit::DropHostPort(port) => (
            format!("drop hostPort {port}"),
            Some("the pod can then be reached only through a Service or its own address".into()),
        ),
        SpecEdit::Spread { key, relax, .. } => {
            let (setting, cost) = match relax {
                Relax::HonorTaints => {
                    ("set nodeTaintsPolicy: Honor on", "tainted and cordoned nodes no longer count".into())
                }
                Relax::HonorAffinity => (
                    "set nodeAffinityPolicy: Honor on",
                    "nodes that the pod cannot use no longer count".into(),
                ),
                Relax::PerRevision => {
                    ("add matchLabelKeys: [pod-template-hash] to", "each revision is spread by itself".into())
                }
                Relax::NoMinDomains => {
                    ("remove minDomains from", "the replicas may then use fewer domains".into())
                }
                Relax::ScheduleAnyway => (
                    "set whenUnsatisfiable: ScheduleAnyway on",
                    format!("replicas may then gather in one {}", domain(key)),
                ),
            };
            (format!("{setting} the spread by {key}"), Some(cost))
        }
        SpecEdit::PreferPods { anti: true, key, .. } => (
            format!("make the anti-affinity by {key} preferred"),
            Some(format!("the pods that it keeps apart may then share a {}", domain(key))),
        ),
        SpecEdit::PreferPods { key, .. } => (
            format!("make the pod affinity by {key} preferred"),
            Some(format!("the pod may then run in another {} than its partner", domain(key))),
        ),
    }
}

fn amounts(why: Why, figures: &[Figure]) -> (String, Option<String>) {
    let by_container = figures.iter().chunk_by(|figure| &figure.container);
    let mut described = by_container.into_iter().map(|(container, figures)| {
        let mut settings = figures.map(|Figure { side, resource, from, to, .. }| {
            let was = from.as_ref().map(|from| format!(" (now {from})")).unwrap_or_default();
            format!("{}.{resource} to {to}{was}", side.field())
        });
        format!(
            "{} {}",
            settings.join(" and "),
            container.as_ref().map_or("for the pod".into(), |name| format!("in container {name}"))
        )
    });
    let (verb, cost) = match why {
        Why::WrongUnit => ("correct", None),
        Why::Lowered(_) => ("lower", Some("check that the pod can do with that")),
        Why::Demanded => ("set", Some("the figures are a guess: measure what the pod needs")),
        Why::Bounded => ("set", None),
    };
    (format!("{verb} {}", described.join("; ")), cost.map(String::from))
}
