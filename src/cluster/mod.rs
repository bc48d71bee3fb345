//! One cluster at one moment: its objects, and the indexes that keep rules from scanning them.
//!
//! A what-if is a clone that is then changed. Clones share all that neither has touched.

mod affinity_terms;
mod autoscaler;
mod budgets;
mod changes;
mod coverage;
mod device_index;
mod devices;
mod disks;
mod documents;
mod edits;
mod extended_resources;
mod failed_pulls;
mod images;
mod interactions;
mod kueue;
mod memo;
mod multimap;
mod mutations;
mod namespaces;
mod node_groups;
mod node_index;
mod node_names;
mod node_set;
pub mod operators;
mod owners;
mod pod_index;
mod profile;
mod profiles;
mod quotas;
mod rejections;
mod requests;
mod sample;
mod schedulers;
pub mod spelling;
#[cfg(test)]
mod tests;
mod version;
mod volumes;
mod workload_refs;

use std::{ops::Deref, sync::Arc};

pub use autoscaler::{
    Autoscaler, Decision, NodeGrowth, PROVISIONING_SECONDS, Scaling, autoscaler_flag, cluster_autoscaler_pods,
};
use budgets::BudgetIndex;
pub use changes::{Changes, Revision, Topic, Watch};
pub use coverage::{Coverage, KindCoverage, UnreadReason};
pub use device_index::{DeviceIndex, Devices, PublishedDevice};
pub use documents::{Documents, ParamSearch, as_read_by, labels_of};
pub use failed_pulls::FailedPull;
pub use interactions::{HardRule, PodInteractions, RuleKind};
pub use kueue::{has_kueue, kueue_namespace};
pub use memo::{MAX_REMEMBERED_SPECS, Memo, remembered};
pub use multimap::{Column, SharedMap};
use multimap::{LabelKey, Multimap};
pub use mutations::Mutation;
pub use namespaces::{ADMIN_ACCESS, NamespaceSelector};
pub use node_groups::{AutoscalerStatus, NodeGroup};
pub use node_index::{NodeIndex, Topology};
pub use node_set::{NodeId, NodeSet};
pub use owners::SIMULATED_REVISION;
pub use pod_index::{IndexedPod, PodIndex, Stance, host_ports};
pub use profile::{Plugin, Profile, ProfileSource, Strategy};
pub use profiles::Profiles;
pub use rejections::Rejections;
pub use requests::{Amounts, Counting, container_total, pod_request, pod_total};
pub use sample::{EvictionDenial, Sample};
pub use schedulers::RETRY_SECONDS;
pub use version::{Behaviour, Version};
pub use volumes::IndexedVolume;
use volumes::VolumeIndex;
pub use workload_refs::with_template_of;

use crate::{
    limits::Limits,
    model::{
        Event, InstanceType, Kind, LabelSelector, Meta, Node, Objects, PersistentVolume, Pod, REGION, Ref,
        Service, Text, Timestamp, VolumeAttachment, WebhookConfiguration, ZONE,
    },
};

pub const OVERDUE_SECONDS: i64 = 30;
const NODE_SET_UP_SECONDS: i64 = 300;

#[derive(Clone)]
pub struct Cluster {
    objects: Objects,
    pub node_index: NodeIndex,
    pub pod_index: PodIndex,
    pub budget_index: BudgetIndex,
    pub volume_index: VolumeIndex,
    pub device_index: DeviceIndex,
    pub changes: Changes,
    /// Events by the kind, namespace and name that they are about.
    events_by_subject: Multimap<(Text, Text, Text), Arc<Event>>,
    replica_sets_by_owner: Multimap<Ref, Text>,
    attachments_by_node: Multimap<Text, Arc<VolumeAttachment>>,
    /// The names of Kueue's Workloads, by the kind, namespace and name of each owner.
    kueue_workloads_by_owner: Multimap<(Text, Text, Text), Text>,
    /// Services by their namespace and the first label that they select.
    services_by_label: Multimap<LabelKey, Arc<Service>>,
    /// Every request goes through them all, which is quicker in a list than in their two tables.
    pub webhook_configurations: Arc<[Arc<WebhookConfiguration>]>,
    /// The nodes that exist only because the user asked to pretend so.
    pub pretended: NodeSet,
    /// By top owner. A workload that has none here is judged by its running pods.
    pub samples: SharedMap<Ref, Sample>,
    /// The top owners of which a pod was tried in a dry run.
    pub tried_in_dry_run: SharedMap<Ref, ()>,
    /// By pod: what a dry run of its eviction met, apart from disruption budgets.
    pub eviction_answers: SharedMap<Ref, Option<EvictionDenial>>,
    /// As the cluster was read: no simulation changes the signs, the autoscalers or the profiles.
    scheduler_signs: Arc<schedulers::SchedulerSigns>,
    autoscaler_pods: Arc<[(Autoscaler, Arc<Pod>)]>,
    autoscaler_workloads: Arc<[(Autoscaler, Ref)]>,
    pub profiles: Arc<Profiles>,
    /// As the cluster was read, so that they outlast the pods that show them.
    pub failed_pulls: failed_pulls::FailedPulls,
    pub limits: Arc<Limits>,
    pub node_growth: NodeGrowth,
    /// The workloads whose pods a dry run has shown to be above their namespace's level.
    pub exempt_from_pod_security: SharedMap<Ref, ()>,
    /// Whether the PodNodeSelector plugin is known to be on.
    applies_namespace_selectors: bool,
    /// Whether the ExtendedResourceToleration plugin is on. None where nothing shows it.
    pub tolerates_extended_resources: Option<bool>,
    /// All that an autoscaler may launch, where the user has listed it.
    pub instance_types: Option<Arc<[InstanceType]>>,
    pub documents: Arc<Documents>,
    pub coverage: Arc<Coverage>,
    pub version: Version,
    /// The moment at which the cluster was read. No rule looks at a clock.
    pub now: Timestamp,
}

impl Deref for Cluster {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

impl Cluster {
    pub fn new(objects: Objects, coverage: Coverage, version: Version, now: Timestamp) -> Self {
        Self::succeeding(None, objects, coverage, version, now)
    }

    /// Takes over the indexes of nodes and pods, which cost most, if `earlier` had the very same ones.
    pub fn succeeding(
        earlier: Option<Self>,
        mut objects: Objects,
        coverage: Coverage,
        version: Version,
        now: Timestamp,
    ) -> Self {
        if version.has(Behaviour::ResizeCountedByTotals) {
            requests::count_resizes_by_totals(&mut objects);
        }
        let earlier = earlier.filter(|earlier| {
            let is_unchanged = |kind| earlier.table_state(kind).is_current_in(&objects);
            earlier.version == version && is_unchanged(Kind::Node) && is_unchanged(Kind::Pod)
        });
        let (node_index, pod_index, autoscaler_pods, unindexed) = match earlier {
            Some(earlier) => (earlier.node_index, earlier.pod_index, earlier.autoscaler_pods, &[][..]),
            None => (
                NodeIndex::default(),
                PodIndex::new(version),
                autoscaler::autoscaler_pods(&objects),
                &[Kind::Node, Kind::Pod][..],
            ),
        };
        let mut cluster = Self {
            objects: objects.clone(),
            node_index,
            pod_index,
            budget_index: BudgetIndex::default(),
            volume_index: VolumeIndex::default(),
            device_index: DeviceIndex::of(&objects),
            changes: Changes::default(),
            events_by_subject: Multimap::default(),
            replica_sets_by_owner: Multimap::default(),
            attachments_by_node: Multimap::default(),
            kueue_workloads_by_owner: Multimap::default(),
            services_by_label: Multimap::default(),
            webhook_configurations: objects.webhook_configurations().cloned().collect(),
            pretended: NodeSet::default(),
            samples: SharedMap::default(),
            tried_in_dry_run: SharedMap::default(),
            eviction_answers: SharedMap::default(),
            scheduler_signs: Arc::default(),
            autoscaler_pods,
            autoscaler_workloads: Arc::default(),
            profiles: Profiles::shown_by(&objects).into(),
            failed_pulls: SharedMap::default(),
            limits: Arc::default(),
            node_growth: NodeGrowth::default(),
            exempt_from_pod_security: SharedMap::default(),
            applies_namespace_selectors: false,
            tolerates_extended_resources: None,
            instance_types: None,
            documents: Arc::default(),
            coverage: Arc::new(coverage),
            version,
            now,
        };
        let others = [
            Kind::Event,
            Kind::Service,
            Kind::ReplicaSet,
            Kind::PodDisruptionBudget,
            Kind::PersistentVolume,
            Kind::CSINode,
            Kind::KueueWorkload,
            Kind::VolumeAttachment,
        ];
        for kind in unindexed.iter().chain(&others) {
            objects.of_kind(*kind).for_each(|object| cluster.index(&object));
        }
        cluster.follow_workload_refs();
        cluster.applies_namespace_selectors = cluster.shows_namespace_selectors();
        cluster.tolerates_extended_resources = cluster.shows_extended_resource_tolerations();
        cluster.failed_pulls = cluster.find_failed_pulls();
        cluster.scheduler_signs = cluster.find_scheduler_signs().into();
        cluster.autoscaler_workloads = cluster.find_autoscaler_workloads();
        cluster
    }

    pub fn seconds_since(&self, time: Timestamp) -> i64 {
        self.now.as_second() - time.as_second()
    }

    /// Whether a terminating pod is still there so long after its `deletionTimestamp` that it is not going by itself.
    pub fn is_overdue(&self, pod: &Pod) -> bool {
        pod.metadata.deletion_timestamp.is_some_and(|due| self.seconds_since(due) > OVERDUE_SECONDS)
    }

    /// Whether a node may still be getting ready.
    pub fn is_new(&self, node: &Node) -> bool {
        node.metadata.creation_timestamp.is_some_and(|time| self.seconds_since(time) <= NODE_SET_UP_SECONDS)
    }

    pub fn is_on_failed_node(&self, pod: &Pod) -> bool {
        self.nodes.named(&pod.node).is_some_and(|node| node.failure().is_some())
    }

    pub fn node(&self, id: NodeId) -> &Arc<Node> {
        self.node_index.get(id)
    }

    pub fn node_name(&self, id: NodeId) -> &Text {
        &self.node(id).metadata.name
    }

    pub fn all_nodes(&self) -> &NodeSet {
        self.node_index.all()
    }

    /// A node that does not state its kubelet's version is taken to have the control plane's.
    pub fn kubelet_version(&self, node: &Node) -> Version {
        node.status.node_info.kubelet_version.parse().unwrap_or(self.version)
    }

    /// The labels that a pod takes from its node when it is bound.
    pub fn pod_topology_labels(&self) -> &'static [&'static str] {
        if self.version.has(Behaviour::PodTopologyLabels) { &[ZONE, REGION] } else { &[] }
    }

    /// The pods that hold resources on a node: all but the finished ones.
    pub fn pods_on(&self, id: NodeId) -> impl Iterator<Item = &Arc<Pod>> {
        self.pod_index.on_node(self.node_name(id)).iter().filter(|pod| !pod.is_finished())
    }

    pub fn is_on_cordoned_node(&self, pod: &Pod) -> bool {
        self.nodes.named(&pod.node).is_some_and(|node| node.spec.unschedulable)
    }

    /// The PersistentVolumes that a pod's claims are bound to.
    pub fn volumes_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<PersistentVolume>> {
        pod.claim_names().filter_map(|claim| self.volume_of_claim(&pod.metadata.namespace, &claim))
    }

    pub fn volume_of_claim(&self, namespace: &str, claim: &str) -> Option<&Arc<PersistentVolume>> {
        self.volumes.named(&self.claims.get(namespace, claim)?.spec.volume_name)
    }

    pub fn attachments_on(&self, node: NodeId) -> &[Arc<VolumeAttachment>] {
        self.attachments_by_node.get(self.node_name(node))
    }

    /// The Services that select a pod.
    pub fn services_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Service>> {
        let Meta { namespace, labels, .. } = &pod.metadata;
        let keys = labels.iter().map(|label| LabelKey::of(namespace, Some(label)));
        keys.flat_map(|key| self.services_by_label.get(&key)).filter(move |service| {
            service.metadata.namespace == *namespace
                && LabelSelector::of(&service.spec.selector).matches(labels)
        })
    }

    /// The latest of the events about this very object, not an earlier one of the same name.
    pub fn latest_event(&self, subject: &Meta, wanted: impl Fn(&Event) -> bool) -> Option<&Arc<Event>> {
        let key = (subject.kind.name().into(), subject.namespace.clone(), subject.name.clone());
        let same = |uid: &Text| uid.is_empty() || subject.uid.is_empty() || *uid == subject.uid;
        let events = self.events_by_subject.get(&key).iter();
        events
            .filter(|event| same(&event.involved_object.uid) && wanted(event))
            .max_by_key(|event| event.time())
    }

    /// The nodes on which `free` is less than this.
    pub fn short_of(&self, resource: &str, wanted: i64) -> NodeSet {
        // Of some resources, such as pods, even the smallest node would have enough if it were the fullest too.
        let (smallest, fullest) =
            (self.node_index.allocatable_floor(resource), self.pod_index.requested_ceiling(resource));
        if smallest.saturating_sub(fullest) >= wanted {
            return NodeSet::default();
        }
        self.node_index.allocatable(resource).less_than(
            self.pod_index.requested(resource),
            wanted,
            self.all_nodes(),
        )
    }

    /// Allocatable less requested, in the scheduler's units. Negative on an overcommitted node.
    pub fn free<'a>(&'a self, resource: &str) -> impl Fn(NodeId) -> i64 + Clone + use<'a> {
        let (allocatable, requested) =
            (self.node_index.allocatable(resource), self.pod_index.requested(resource));
        move |node| allocatable.at(node) - requested.at(node)
    }
}
