//! Claims, volumes, and what provisions and attaches them.

use super::{
    LabelSelector, Meta, NodeSelector, NodeSelectorTerm, Operator, Present, Quantity, Requirement,
    ResourceList, Resources, Text, annotation,
};

open_enum!(AccessMode { ReadWriteOnce, ReadOnlyMany, ReadWriteMany, ReadWriteOncePod });

api_structs! {
    pub struct Claim {
        pub metadata: Meta,
        pub spec: ClaimSpec,
        pub status: ClaimStatus,
    }

    pub struct ClaimStatus {
        pub phase: Text,
        pub capacity: ResourceList,
    }

    pub struct ClaimSpec {
        pub access_modes: Vec<AccessMode>,
        pub resources: Resources,
        pub selector: Option<LabelSelector>,
        pub storage_class_name: Option<Text>,
        pub volume_attributes_class_name: Text,
        pub volume_mode: Text,
        pub volume_name: Text,
    }

    pub struct PhaseOnly {
        pub phase: Text,
    }

    pub struct PersistentVolume {
        pub metadata: Meta,
        pub spec: PersistentVolumeSpec,
        pub status: PhaseOnly,
    }

    pub struct PersistentVolumeSpec {
        pub access_modes: Vec<AccessMode>,
        pub capacity: ResourceList,
        pub claim_ref: Option<ClaimRef>,
        pub node_affinity: VolumeNodeAffinity,
        pub storage_class_name: Text,
        pub volume_attributes_class_name: Text,
        pub volume_mode: Text,
        pub local: Option<Present>,
        pub host_path: Option<Present>,
        pub csi: Option<Attachment>,
        pub aws_elastic_block_store: Option<Box<Disk>>,
        pub gce_persistent_disk: Option<Box<Disk>>,
        pub azure_disk: Option<Box<Disk>>,
        pub cinder: Option<Box<Disk>>,
        pub cephfs: Option<Present>,
        pub rbd: Option<Present>,
        pub glusterfs: Option<Present>,
        pub flocker: Option<Present>,
        pub quobyte: Option<Present>,
        pub storageos: Option<Present>,
        #[serde(rename = "scaleIO")]
        pub scale_io: Option<Present>,
        pub photon_persistent_disk: Option<Present>,
    }

    pub struct ClaimRef {
        pub namespace: Text,
        pub name: Text,
        pub uid: Text,
    }

    pub struct VolumeNodeAffinity {
        pub required: Option<NodeSelector>,
    }

    /// A volume as its CSI driver knows it.
    pub struct Attachment {
        pub driver: Text,
        pub volume_handle: Text,
    }

    /// The identifying fields of the in-tree disk sources, each of which sets its own.
    pub struct Disk {
        #[serde(rename = "volumeID")]
        pub volume_id: Text,
        pub pd_name: Text,
        pub disk_name: Text,
        pub iqn: Text,
        pub image: Text,
        pub pool: Text,
        pub monitors: Vec<Text>,
        pub read_only: bool,
    }

    pub struct StorageClass {
        pub metadata: Meta,
        pub provisioner: Text,
        pub reclaim_policy: Text,
        pub volume_binding_mode: Text,
        pub allow_volume_expansion: bool,
        pub allowed_topologies: Vec<TopologyTerm>,
    }

    pub struct TopologyTerm {
        pub match_label_expressions: Vec<TopologyLabel>,
    }

    pub struct TopologyLabel {
        pub key: Text,
        pub values: Vec<Text>,
    }

    pub struct CsiNode {
        pub metadata: Meta,
        pub spec: CsiNodeSpec,
    }

    pub struct CsiNodeSpec {
        pub drivers: Vec<CsiNodeDriver>,
    }

    pub struct CsiNodeDriver {
        pub name: Text,
        pub allocatable: VolumeCount,
    }

    pub struct VolumeCount {
        pub count: Option<i32>,
    }

    pub struct CsiDriver {
        pub metadata: Meta,
        pub spec: CsiDriverSpec,
    }

    pub struct CsiDriverSpec {
        pub storage_capacity: bool,
        pub attach_required: Option<bool>,
        pub prevent_pod_scheduling_if_missing: bool,
    }

    pub struct StorageCapacity {
        pub metadata: Meta,
        pub storage_class_name: Text,
        pub node_topology: Option<LabelSelector>,
        pub capacity: Option<Quantity>,
        pub maximum_volume_size: Option<Quantity>,
    }

    pub struct VolumeAttachment {
        pub metadata: Meta,
        pub spec: VolumeAttachmentSpec,
    }

    pub struct VolumeAttachmentSpec {
        pub attacher: Text,
        pub node_name: Text,
        pub source: AttachmentSource,
    }

    pub struct AttachmentSource {
        pub persistent_volume_name: Text,
    }
}

/// In-tree provisioners, and the CSI drivers whose attach limits they count against.
const MIGRATED: [(&str, &str); 4] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
];

impl Attachment {
    /// `sources` are in the order of `MIGRATED`.
    pub(super) fn in_tree(sources: [&Option<Box<Disk>>; 4]) -> Option<Self> {
        sources.into_iter().zip(MIGRATED).find_map(|(disk, (_, driver))| {
            disk.as_ref().map(|disk| Self { driver: driver.into(), volume_handle: disk.id().clone() })
        })
    }
}

impl Disk {
    pub fn id(&self) -> &Text {
        let ids = [&self.volume_id, &self.pd_name, &self.disk_name, &self.iqn];
        ids.into_iter().find(|id| !id.is_empty()).unwrap_or(&self.image)
    }
}

impl Claim {
    /// Bound as the scheduler sees it: naming a volume is not enough until the controller has agreed.
    pub fn is_bound(&self) -> bool {
        !self.spec.volume_name.is_empty() && self.metadata.annotations.has(annotation::BIND_COMPLETED)
    }

    pub fn class(&self) -> &str {
        let beta = self.metadata.annotations.get(annotation::BETA_STORAGE_CLASS);
        beta.or(self.spec.storage_class_name.as_ref()).map_or("", Text::as_str)
    }

    pub fn size(&self) -> Option<&Quantity> {
        self.spec.resources.requests.get("storage")
    }

    /// The stored claim as a quota charges it once `applied` has updated it. A lower request frees nothing.
    pub fn grown_to(&self, applied: &Claim) -> Claim {
        let mut grown = self.clone();
        if applied.size().map(Quantity::milli) > self.size().map(Quantity::milli) {
            grown.spec.resources = applied.spec.resources.clone();
        }
        grown
    }
}

impl PersistentVolume {
    pub fn class(&self) -> &str {
        self.metadata.annotations.get(annotation::BETA_STORAGE_CLASS).unwrap_or(&self.spec.storage_class_name)
    }

    pub fn size(&self) -> Option<&Quantity> {
        self.spec.capacity.get("storage")
    }

    pub fn is_bound(&self) -> bool {
        self.status.phase == "Bound" || (self.spec.claim_ref.is_some() && self.status.phase.is_empty())
    }

    /// Whether its claim was deleted, and its data retained.
    pub fn is_released(&self) -> bool {
        self.status.phase == "Released"
    }

    /// Whether its data lies on a node's own disk, and not on one that a zone's nodes can attach.
    pub fn is_node_local(&self) -> bool {
        let names_node =
            |key: &str| ["hostname", "node", "nodename", "nodeid"].iter().any(|end| key.ends_with(end));
        let mut terms =
            self.spec.node_affinity.required.iter().flat_map(|selector| &selector.node_selector_terms);
        self.spec.local.is_some()
            || self.spec.host_path.is_some()
            || terms.any(|term| {
                !term.match_fields.is_empty()
                    || term.match_expressions.iter().any(|wanted| names_node(&wanted.key))
            })
    }

    pub fn attachment(&self) -> Option<Attachment> {
        let spec = &self.spec;
        let in_tree =
            [&spec.aws_elastic_block_store, &spec.gce_persistent_disk, &spec.azure_disk, &spec.cinder];
        spec.csi.clone().or_else(|| Attachment::in_tree(in_tree))
    }

    pub fn is_reserved_for(&self, claim: &Claim) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|reserved| {
            reserved.name == claim.metadata.name
                && reserved.namespace == claim.metadata.namespace
                && (reserved.uid.is_empty() || reserved.uid == claim.metadata.uid)
        })
    }
}

impl StorageClass {
    pub fn is_default(&self) -> bool {
        [annotation::DEFAULT_STORAGE_CLASS, annotation::BETA_DEFAULT_STORAGE_CLASS]
            .iter()
            .any(|key| self.metadata.annotations.get(key).is_some_and(|value| value == "true"))
    }

    pub fn waits_for_consumer(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }

    pub fn provisions(&self) -> bool {
        !matches!(self.provisioner.as_str(), "" | "kubernetes.io/no-provisioner")
    }

    pub fn driver(&self) -> &str {
        MIGRATED
            .iter()
            .find(|(in_tree, _)| *in_tree == self.provisioner)
            .map_or(&self.provisioner, |pair| pair.1)
    }

    /// `allowedTopologies` as a node selector, where the class has any.
    pub fn allowed_nodes(&self) -> Option<NodeSelector> {
        let terms = self.allowed_topologies.iter().map(|term| NodeSelectorTerm {
            match_expressions: (term.match_label_expressions.iter())
                .map(|label| Requirement::new(&label.key, Operator::In, label.values.clone()))
                .collect(),
            match_fields: Vec::new(),
        });
        (!self.allowed_topologies.is_empty()).then(|| NodeSelector { node_selector_terms: terms.collect() })
    }
}

impl CsiNodeDriver {
    /// How many of the driver's volumes can be attached to the node.
    pub fn limit(&self) -> Option<usize> {
        self.allocatable.count.map(|count| count.max(0) as usize)
    }
}
