//! What a kubelet admits and then cannot set up. The scheduler does not look at any of it.

use crate::{
    cluster::{Behaviour, Cluster},
    model::{Node, PersistentVolumeSpec, Pod, RuntimeHandlerFeatures, Text, Volume},
};

#[derive(Clone, Debug)]
pub enum Unsupported {
    /// The kubelet has no plugin for this type of volume.
    Volume {
        /// The index in `spec.volumes`.
        index: usize,
        source: &'static str,
        /// Set where the source is that of a PersistentVolume.
        persistent_volume: Option<Text>,
    },
    /// The kubelet is too old for `hostUsers: false`.
    UserNamespacesInKubelet,
    /// The runtime handler, which has the empty name if it is the default one, lacks the feature.
    InRuntime { handler: Text, feature: RuntimeFeature },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RuntimeFeature {
    UserNamespaces,
    RecursiveReadOnlyMounts,
}

impl RuntimeFeature {
    /// The pod's setting that needs it.
    pub fn setting(self) -> &'static str {
        match self {
            Self::UserNamespaces => "hostUsers: false",
            Self::RecursiveReadOnlyMounts => "recursiveReadOnly: Enabled",
        }
    }

    pub fn needed_by(pod: &Pod) -> impl Iterator<Item = Self> + use<> {
        // The model keeps only the mounts that are recursively read-only.
        let is_recursive =
            pod.spec.all_containers().any(|(_, container)| !container.volume_mounts.is_empty());
        let needs = [
            (Self::UserNamespaces, pod.spec.host_users == Some(false)),
            (Self::RecursiveReadOnlyMounts, is_recursive),
        ];
        needs.into_iter().filter(|(_, is_needed)| *is_needed).map(|(feature, _)| feature)
    }

    fn is_among(self, features: &RuntimeHandlerFeatures) -> bool {
        match self {
            Self::UserNamespaces => features.user_namespaces,
            Self::RecursiveReadOnlyMounts => features.recursive_read_only_mounts,
        }
    }
}

/// A type of volume, and the release whose kubelet stopped mounting it. None is before any supported release.
type RemovedSource = (&'static str, Option<Behaviour>);

/// A pod's volume and a PersistentVolume name their sources alike.
macro_rules! removed_source {
    ($holder:expr) => {
        [
            ($holder.cephfs.is_some(), ("cephfs", Some(Behaviour::CephVolumesRemoved))),
            ($holder.rbd.is_some(), ("rbd", Some(Behaviour::CephVolumesRemoved))),
            ($holder.glusterfs.is_some(), ("glusterfs", None)),
            ($holder.flocker.is_some(), ("flocker", None)),
            ($holder.quobyte.is_some(), ("quobyte", None)),
            ($holder.storageos.is_some(), ("storageos", None)),
            ($holder.scale_io.is_some(), ("scaleIO", None)),
            ($holder.photon_persistent_disk.is_some(), ("photonPersistentDisk", None)),
        ]
        .into_iter()
        .find_map(|(is_set, source)| is_set.then_some(source))
    };
}

fn of_inline_volume(volume: &Volume) -> Option<RemovedSource> {
    if volume.git_repo.is_some() {
        Some(("gitRepo", Some(Behaviour::GitRepoVolumesOff)))
    } else {
        removed_source!(volume)
    }
}

fn of_persistent_volume(spec: &PersistentVolumeSpec) -> Option<RemovedSource> {
    removed_source!(spec)
}

/// The pod's volumes that some kubelet does not mount, each with the release from which none does.
fn removed_volumes(cluster: &Cluster, pod: &Pod) -> impl Iterator<Item = (Unsupported, Option<Behaviour>)> {
    pod.spec.volumes.iter().enumerate().filter_map(|(index, volume)| {
        let ((source, since), persistent_volume) = match volume.claim_name(&pod.metadata.name) {
            None => (of_inline_volume(volume)?, None),
            Some(claim) => {
                let bound = cluster.volume_of_claim(&pod.metadata.namespace, &claim)?;
                (of_persistent_volume(&bound.spec)?, Some(bound.metadata.name.clone()))
            }
        };
        Some((Unsupported::Volume { index, source, persistent_volume }, since))
    })
}

/// Whether `on` could find something for this pod on some node.
pub(super) fn is_possible(cluster: &Cluster, pod: &Pod) -> bool {
    RuntimeFeature::needed_by(pod).next().is_some() || removed_volumes(cluster, pod).next().is_some()
}

pub(super) fn on(cluster: &Cluster, node: &Node, pod: &Pod) -> Option<Unsupported> {
    let kubelet_has = |behaviour| cluster.kubelet_version(node).has(behaviour);
    if let Some((volume, _)) = removed_volumes(cluster, pod).find(|(_, since)| since.is_none_or(kubelet_has))
    {
        return Some(volume);
    }
    let mut needed = RuntimeFeature::needed_by(pod).peekable();
    // An older control plane keeps the field only with its gate open, which then is presumably open on the nodes too.
    if *needed.peek()? == RuntimeFeature::UserNamespaces
        && cluster.version.has(Behaviour::UserNamespaces)
        && !kubelet_has(Behaviour::UserNamespaces)
    {
        return Some(Unsupported::UserNamespacesInKubelet);
    }
    let (handler, features) = runtime_features(cluster, node, pod)?;
    let feature = needed.find(|feature| !feature.is_among(features))?;
    Some(Unsupported::InRuntime { handler: handler.clone(), feature })
}

/// The runtime handler that would run the pod on this node, and what it supports. None where that is not known.
pub fn runtime_features<'a>(
    cluster: &Cluster,
    node: &'a Node,
    pod: &Pod,
) -> Option<(&'a Text, &'a RuntimeHandlerFeatures)> {
    let name = match pod.spec.runtime_class_name.as_str() {
        "" => "",
        class => {
            cluster.runtime_classes.named(class).filter(|class| !class.handler.is_empty())?.handler.as_str()
        }
    };
    let handler = node.status.runtime_handlers.iter().find(|handler| handler.name == name)?;
    Some((&handler.name, &handler.features))
}
