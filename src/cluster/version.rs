//! Kubernetes versions, and the one table of what differs between them.

use std::{fmt, str::FromStr};

/// A 1.x release. Without a patch number it stands for the latest patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub minor: u32,
    pub patch: Option<u32>,
}

macro_rules! behaviours {
    ($($(#[$doc:meta])* $name:ident: $($release:expr),+;)+) => {
        #[derive(Clone, Copy)]
        pub enum Behaviour {
            $($(#[$doc])* $name,)+
        }

        impl Behaviour {
            fn since(self) -> &'static [(u32, u32)] {
                match self {
                    $(Self::$name => &[$($release),+],)+
                }
            }
        }
    };
}

// Each has the (minor, patch) that brought it. Where there are several, all but the last are backports.
behaviours! {
    /// A volume pinned by hostname no longer narrows the nodes that are filtered.
    NoNarrowingByVolume: (30, 7), (31, 3);
    /// The API server merges an affinity term's `matchLabelKeys` into its selector.
    AffinityLabelKeys: (31, 0);
    /// A Service's `trafficDistribution` is kept, and so checked.
    TrafficDistribution: (31, 0);
    RecursiveReadOnlyMounts: (31, 0);
    JobSuccessPolicy: (31, 0);
    /// The kubelet no longer mounts `cephfs` and `rbd` volumes.
    CephVolumesRemoved: (31, 0);
    /// Nodes that a pod's `matchFields` rule out are counted in the scheduler's message.
    NarrowedNodesCounted: (32, 0);
    /// A VolumeAttachment with no pod still counts against the attach limit.
    LeftoverAttachmentsCount: (32, 0);
    /// A node's score counts the sidecars of its pods on top of their containers, and no longer as init containers.
    SidecarsScored: (32, 0);
    RelaxedEnvNames: (32, 0);
    /// A claim's request can be lowered again, to anything above its capacity.
    ClaimExpansionRecovery: (32, 0);
    JobManagedBy: (32, 0);
    VolumeAffinityWording: (33, 0);
    /// A pod that requests neither cpu nor memory gets no score for balance.
    BalanceSkipsBestEffort: (33, 0);
    /// `supplementalGroupsPolicy` and `seLinuxChangePolicy`.
    PodSecurityContextPolicies: (33, 0);
    ProcMount: (33, 0);
    UserNamespaces: (33, 0);
    RelaxedDnsSearches: (33, 0);
    ResizePolicy: (33, 0);
    ZeroSleep: (33, 0);
    NodeSelectorValuesChecked: (33, 0);
    EndpointsDeprecated: (33, 0);
    /// An EndpointSlice's IPv6 addresses must be written in their shortest form.
    CanonicalEndpointAddresses: (33, 0);
    /// The kubelet no longer mounts `gitRepo` volumes.
    GitRepoVolumesOff: (33, 0);
    /// cluster-autoscaler's default expander is no longer `random`.
    LeastWasteExpander: (33, 0);
    /// cluster-autoscaler evicts a kube-system pod without a budget once that is an hour old.
    OldSystemPodsEvicted: (33, 0);
    SidecarHostPorts: (33, 5);
    ReadWriteOncePodWording: (34, 0);
    /// `resource.k8s.io/v1` is served.
    DynamicResources: (34, 0);
    /// A Service's `trafficDistribution` can be `PreferSameZone` or `PreferSameNode`.
    PreferSameTraffic: (34, 0);
    VolumeAttributesClasses: (34, 0);
    /// A claim with `adminAccess` needs a label on its namespace.
    AdminAccessNeedsLabel: (34, 0);
    /// An autoscaler's target must name its API group.
    ScaleTargetGroup: (34, 0);
    UserNamespacesRefuseDevices: (34, 0);
    PodLevelResources: (34, 0);
    /// The API server merges a spread constraint's `matchLabelKeys` into its selector.
    SpreadLabelKeysMerged: (34, 0);
    /// A container's `restartPolicy` is no longer limited to `Always` on an init container.
    AnyRestartPolicyAccepted: (34, 0);
    /// The scheduler's message no longer names the taint.
    TaintsUnnamed: (34, 2);
    AutoscalerTolerance: (35, 0);
    ImageVolumes: (35, 0);
    /// A CSIDriver's `nodeAllocatableUpdatePeriodSeconds`.
    MutableAttachLimits: (35, 0);
    HostnameOverride: (35, 0);
    EnvFiles: (35, 0);
    /// Any container can have its own restart policy and rules, and both are checked.
    ContainerRestartRules: (35, 0);
    /// A pod gets its node's zone and region labels when it is bound.
    PodTopologyLabels: (35, 0);
    /// A node scores higher the earlier the `firstAvailable` choice that it can serve.
    DeviceChoiceScored: (35, 0);
    NodeDeclaredFeatures: (36, 0);
    /// Three gates that opened together: DRADeviceBindingConditions, DRAPartitionableDevices and DRAConsumableCapacity.
    DeviceSharingAndBinding: (36, 0);
    SuspendedJobResourcesMutable: (36, 0);
    /// Balance is scored by how much the pod changes it.
    BalanceScoresChange: (36, 0);
    /// A DeviceClass can stand behind an extended resource.
    DeviceClassResources: (36, 0);
    /// Leading zeros in an IP address, and host bits in a CIDR, are refused.
    StrictAddresses: (36, 0);
    /// A custom resource's `int32` field is refused if its value does not fit.
    Int32Checked: (36, 0);
    RestartAllContainers: (36, 0);
    DeviceTaints: (36, 0);
    /// Only a sidecar among the init containers can restart when it is resized.
    InitResizeRestartRefused: (36, 0);
    /// A Service's name can start with a digit.
    RelaxedServiceNames: (36, 0);
    /// cluster-autoscaler knows `safe-to-evict: on-completion`.
    EvictedOnCompletion: (36, 0);
    MutatingPolicies: (36, 0);
    ScaleToZero: (37, 0);
    DeviceTaintRules: (37, 0);
    /// A pod in a resize holds the largest of its totals, and no longer the sum of each container's largest amount.
    ResizeCountedByTotals: (37, 0);
    /// `seLinuxChangePolicy` can be `MountOption`.
    SeLinuxMountOption: (37, 0);
    /// A projected volume's `clusterTrustBundle` and `podCertificate`.
    ProjectedCertificates: (37, 0);
    /// Pod-level resources get their defaults after mutating admission, and limits get one too.
    LatePodLevelDefaults: (37, 0);
    /// A CSIDriver's `preventPodSchedulingIfMissing`.
    MissingDriverBarsNode: (37, 0);
    /// A Parallel StatefulSet replaces its unready old pods without using up `maxUnavailable`.
    StatefulSetReplacesUnreadyFirst: (37, 0);
    /// A StatefulSet's `maxUnavailable` is kept, and so honoured.
    StatefulSetMaxUnavailable: (35, 0), (37, 0);
}

impl Behaviour {
    /// The release from which every later one has it.
    pub fn settled_in(self) -> Version {
        let (minor, patch) = self.since().last().copied().unwrap_or_default();
        Version { minor, patch: (patch > 0).then_some(patch) }
    }

    /// The patch release that switched it off again, for the rest of that minor.
    fn withdrawn(self) -> Option<(u32, u32)> {
        matches!(self, Self::StatefulSetMaxUnavailable).then_some((35, 4))
    }
}

impl Version {
    pub const OLDEST: Version = Version { minor: 30, patch: None };
    pub const NEWEST: Version = Version { minor: 37, patch: None };

    pub fn release(self) -> (u32, u32) {
        (self.minor, self.patch.unwrap_or(u32::MAX))
    }

    pub fn has(self, behaviour: Behaviour) -> bool {
        let since = behaviour.since();
        let own_line = since.iter().find(|(minor, _)| *minor == self.minor);
        own_line.or(since.last()).is_some_and(|first| self.release() >= *first)
            && behaviour.withdrawn().is_none_or(|end| end.0 != self.minor || self.release() < end)
    }

    pub fn is_modelled(self) -> bool {
        (Self::OLDEST.minor..=Self::NEWEST.minor).contains(&self.minor)
    }
}

/// Takes `1.34`, `1.34.3` and vendors' forms such as `v1.33.4-eks-5f1a2b`.
impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "master" {
            return Ok(Self::NEWEST);
        }
        let release = text.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        match release.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok([1, minor]) => Ok(Self { minor: *minor, patch: None }),
            Ok([1, minor, patch]) => Ok(Self { minor: *minor, patch: Some(*patch) }),
            _ => Err("write a Kubernetes version such as 1.34 or 1.34.3".into()),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backport_holds_for_its_own_minor_only() {
        for (text, want) in [
            ("1.30.3", false),
            ("v1.30.9-gke.100", true),
            ("1.31.0", false),
            ("1.31", true),
            ("v1.32.0+k3s1", true),
        ] {
            assert_eq!(text.parse::<Version>().unwrap().has(Behaviour::NoNarrowingByVolume), want, "{text}");
        }
    }
}
