//! Sentences for a pod that its node's kubelet or container runtime cannot set up.

use super::Blocker;
use crate::{
    cluster::{Behaviour, Cluster},
    escape::BREAK,
    model::{Kind, Pod},
    simulation::{RuntimeFeature, Unsupported},
};

pub(super) fn unsupported(cluster: &Cluster, pod: &Pod, lack: &Unsupported) -> Blocker {
    let node = &pod.node;
    let version = cluster.nodes.named(node).map_or(cluster.version, |node| cluster.kubelet_version(node));
    let mut blamed = vec![Kind::Node.reference("", node)];
    let (message, path) = match lack {
        Unsupported::Volume { index, source, persistent_volume } => {
            blamed.extend(persistent_volume.iter().map(|name| Kind::PersistentVolume.reference("", name)));
            let volume = match persistent_volume {
                Some(name) => format!("PersistentVolume {name}"),
                None => format!("volume {}", pod.spec.volumes[*index].name),
            };
            let next = match *source {
                "gitRepo" => "clone into an emptyDir with an init container instead",
                _ => "move it to a CSI driver",
            };
            (
                format!(
                    "{volume} is of type {source}, which kubelet {version} on {node} cannot mount{BREAK}{next}"
                ),
                format!("spec.volumes[{index}]"),
            )
        }
        Unsupported::UserNamespacesInKubelet => (
            format!(
                "hostUsers: false needs kubelet {}, and {node} has {version}{BREAK}upgrade the node, or keep the pod off it",
                Behaviour::UserNamespaces.settled_in()
            ),
            "spec.hostUsers".into(),
        ),
        Unsupported::InRuntime { handler, feature } => {
            let runtime = if handler.is_empty() {
                "the container runtime".into()
            } else {
                format!("runtime handler {handler}")
            };
            let path =
                if *feature == RuntimeFeature::UserNamespaces { "spec.hostUsers" } else { "spec.containers" };
            (
                format!(
                    "{runtime} of {node} does not support {}{BREAK}upgrade the runtime, or keep the pod off that node",
                    feature.setting()
                ),
                path.into(),
            )
        }
    };
    Blocker::new("Kubelet", message).blaming(blamed).at(path)
}
