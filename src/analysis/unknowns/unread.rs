//! Names the kinds that an answer rests on and that were not read.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::{
    analysis::needs::{DYNAMIC_ADMISSION, Need},
    cluster::{Coverage, KindCoverage, UnreadReason},
    findings::{Bearing, Code, Finding},
    model::Kind,
    sorting::Ordered,
    words::truncated_list,
};

/// Most clusters do without these, or they only sway a detail, so a file that has none is not worth a remark.
const OFTEN_ABSENT: &[Kind] = &[
    Kind::Service,
    Kind::SchedulerConfiguration,
    Kind::CSIDriver,
    Kind::CSIStorageCapacity,
    Kind::VolumeAttachment,
    Kind::HorizontalPodAutoscaler,
];

pub fn failed_lists(coverage: &Coverage) -> impl Iterator<Item = Finding> {
    let by_cause = coverage.failures().map(|(kind, cause)| (cause, kind.resource())).into_group_map();
    by_cause.into_iter().ordered().map(|(cause, kinds)| {
        Finding::not_checked(
            Code::ListFailed,
            format!("{}, which could not be listed: {cause}", kinds.join(", ")),
        )
        .with_bearing(Bearing::Decisive)
    })
}

/// What a file that left the kind out would hide.
fn could_hide(kind: Kind) -> &'static str {
    match kind {
        Kind::Pod => "Pending pods and full nodes",
        Kind::PodDisruptionBudget => "a budget that forbids an eviction",
        Kind::Scheduler => "a default node selector",
        Kind::ResourceQuota | Kind::ClusterResourceQuota | Kind::LimitRange => "a refusal to create pods",
        Kind::PersistentVolumeClaim | Kind::PersistentVolume | Kind::StorageClass | Kind::CSINode => {
            "a volume that rules out nodes"
        }
        _ if DYNAMIC_ADMISSION.contains(&kind) => "a denied request",
        Kind::Event => "why a pod does not start",
        Kind::Namespace => "a node selector, or labels that Pod Security or an affinity reads",
        Kind::PriorityClass | Kind::RuntimeClass | Kind::DeviceClass => "what a class gives its pods",
        _ if kind.is_workload() => "missing pods and changed templates",
        _ => "a block",
    }
}

fn plain_name(kind: Kind) -> &'static str {
    match kind {
        Kind::ValidatingAdmissionPolicy => "admission policies",
        Kind::MutatingWebhookConfiguration => "mutating webhooks",
        Kind::ValidatingWebhookConfiguration => "validating webhooks",
        _ => kind.plural(),
    }
}

/// An answer that rests on one of these is no answer if a snapshot does not cover it.
const ESSENTIAL: [Kind; 3] = [Kind::Node, Kind::Pod, Kind::PodDisruptionBudget];

/// The gaps among the kinds that an answer rests on. Each need comes with the most that its gap can weigh.
pub fn unread(coverage: &Coverage, needed: impl IntoIterator<Item = (Need, Bearing)>) -> Vec<Finding> {
    let (mut forbidden, mut unread, mut assumed, mut entries) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let needed =
        needed.into_iter().unique().ordered_by_key(|(need, bearing)| (need.clone(), Reverse(*bearing)));
    for ((kind, namespace), bearing) in needed {
        let as_caveat = bearing.min(Bearing::Caveat);
        match coverage.reach(kind) {
            KindCoverage::All => {}
            KindCoverage::AssumedEmpty if OFTEN_ABSENT.contains(&kind) => {}
            KindCoverage::AssumedEmpty => assumed.push((kind, as_caveat)),
            // `failed_lists` names these.
            KindCoverage::Only { gap: UnreadReason::Failed(_), .. } => {}
            KindCoverage::AssumedWhole(only) if namespace.as_ref() == Some(only) => {}
            KindCoverage::AssumedWhole(only) => {
                let message =
                    format!("the snapshot has pods of namespace {only} only; any others take up room too");
                entries.push(Finding::not_checked(Code::OneNamespace, message).with_bearing(as_caveat));
            }
            KindCoverage::Only { namespaces, .. }
                if namespace.as_ref().is_some_and(|home| namespaces.contains(home)) => {}
            KindCoverage::Only { namespaces, gap } => {
                let elsewhere = match (namespaces.is_empty(), gap) {
                    (false, _) => " in other namespaces",
                    // Nearly every user may list the pods of some namespace.
                    (true, UnreadReason::Forbidden) if kind == Kind::Pod && namespace.is_none() => {
                        " across the cluster"
                    }
                    (true, _) => "",
                };
                let name = format!("{}{elsewhere}", kind.resource());
                match gap {
                    UnreadReason::Forbidden => forbidden.push((name, bearing)),
                    _ => unread.push((name, if ESSENTIAL.contains(&kind) { bearing } else { as_caveat })),
                }
            }
        }
    }
    let entry = |code, kinds: Vec<(String, Bearing)>, sentence: &dyn Fn(String) -> String| {
        let bearing = kinds.iter().map(|(_, bearing)| *bearing).max()?;
        let names = kinds.into_iter().map(|(name, _)| name).unique().join(", ");
        Some(Finding::not_checked(code, sentence(names)).with_bearing(bearing))
    };
    let hidden = assumed.iter().map(|(kind, _)| could_hide(*kind)).unique().join(", or ");
    let assumed = assumed.into_iter().map(|(kind, bearing)| (plain_name(kind).to_owned(), bearing)).collect();
    entries.extend(entry(Code::Forbidden, forbidden, &|kinds| format!("no permission to list {kinds}")));
    entries
        .extend(entry(Code::NotRead, unread, &|kinds| format!("{kinds}, which the snapshot does not cover")));
    entries.extend(entry(Code::AssumedEmpty, assumed, &|kinds| {
        format!("the snapshot has no {kinds}; if they were left out, that could hide {hidden}")
    }));
    entries.extend(dump(coverage));
    entries.into_iter().unique_by(|entry| entry.message.clone()).collect()
}

fn dump(coverage: &Coverage) -> Option<Finding> {
    let left_out = [
        (Kind::StatefulSet, "StatefulSets"),
        (Kind::Job, "Jobs"),
        (Kind::PersistentVolumeClaim, "volumes"),
        (Kind::ResourceQuota, "quotas"),
        (Kind::PodDisruptionBudget, "budgets"),
    ];
    let left_out = left_out.iter().filter(|(kind, _)| *coverage.reach(*kind) == KindCoverage::AssumedEmpty);
    let message = format!(
        "what a cluster-info dump lacks: {}any namespace but {}",
        left_out.map(|(_, name)| format!("{name}, ")).join(""),
        truncated_list(&coverage.dumped_namespaces, 3)
    );
    (!coverage.dumped_namespaces.is_empty()).then(|| Finding::not_checked(Code::ClusterInfoDump, message))
}
