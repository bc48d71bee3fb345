//! The objects that are applied together. Each index is built only once a rule asks for it.

use std::sync::OnceLock;

use itertools::{Either, Itertools};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::Setting;
use crate::{
    cluster::Version,
    findings::Code,
    manifest::{At, Diagnostic, File, Manifest, Severity, schema},
    model::{Kind, LabelSelector, Labels, OwnerBehaviour, PodSpec, WITHOUT_ROW, first_value},
    workloads::ReplicasFrom,
};

type ByLabel<'a> = FxHashMap<(&'a str, Option<(&'a str, &'a str)>), Vec<usize>>;

/// Placement's codes for pods that find no node.
const UNPLACED: [Code; 2] = [Code::PodsPending, Code::NeedsNodes];

/// The index of a file, and of a manifest in it.
pub type Place = (usize, usize);

pub struct Subject<'a> {
    pub manifest: &'a Manifest,
    pub place: Place,
    pub kind: Option<Kind>,
    pub namespace: &'a str,
    /// Whether the server would accept it. One that it would not still counts as being in the input.
    pub is_valid: bool,
}

fn is_of_placement(found: &Diagnostic) -> bool {
    UNPLACED.contains(&found.code) || matches!(found.code, Code::PodsRefused | Code::RolloutStuck)
}

pub fn decode<T: DeserializeOwned>(at: At) -> Option<T> {
    Some(first_value(&at.node()?.to_json_text()).ok()?.0)
}

impl<'a> Subject<'a> {
    /// What holds the `metadata` and `spec` of its pods.
    pub fn template(&self) -> Option<At<'a>> {
        match self.kind? {
            Kind::Pod => Some(self.manifest.at()),
            kind if kind.is_workload() && !self.spec().get("workloadRef").is_set() => {
                Some(self.spec().get("template"))
            }
            _ => None,
        }
    }

    /// A CronJob's is that of its Jobs.
    pub fn spec(&self) -> At<'a> {
        self.manifest.at().path(self.behaviour().spec_path)
    }

    pub fn behaviour(&self) -> &'static OwnerBehaviour {
        self.kind.map_or(&WITHOUT_ROW, Kind::behaviour)
    }

    pub fn pod_spec(&self) -> Option<At<'a>> {
        Some(self.template()?.get("spec"))
    }

    fn written_labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let labels = self.template().into_iter().flat_map(|at| at.get("metadata").get("labels").entries());
        labels.map(|(key, value)| (key, value.str()))
    }

    pub fn pod_labels(&self) -> Labels {
        self.written_labels().map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// The parts of its pods' spec that choose among nodes.
    pub fn node_rules(&self) -> PodSpec {
        let Some(spec) = self.pod_spec() else { return PodSpec::default() };
        PodSpec {
            node_selector: decode(spec.get("nodeSelector")).unwrap_or_default(),
            affinity: decode(spec.get("affinity")),
            tolerations: decode(spec.get("tolerations")).unwrap_or_default(),
            ..PodSpec::default()
        }
    }

    pub fn is_namespaced(&self, version: Version) -> bool {
        schema::is_namespaced(self.manifest.api_version(), self.manifest.kind(), version)
    }

    pub fn is_unplaced(&self) -> bool {
        self.manifest.diagnostics.iter().any(|found| UNPLACED.contains(&found.code))
    }

    /// Placement's diagnostics on why its pods would not run.
    fn causes(&self) -> impl Iterator<Item = &'a Diagnostic> + use<'a> {
        self.manifest.diagnostics.iter().filter(|found| is_of_placement(found))
    }
}

pub struct Input<'a> {
    pub objects: Vec<Subject<'a>>,
    pub setting: Setting<'a>,
    by_name: OnceLock<FxHashMap<(Kind, &'a str, &'a str), usize>>,
    /// Workloads by namespace and a label of their pods, and all of a namespace under None.
    by_label: OnceLock<ByLabel<'a>>,
    /// Autoscalers' minimums, by the namespace, kind and name of what they scale.
    minimums: OnceLock<FxHashMap<[&'a str; 3], i64>>,
    causes: OnceLock<FxHashMap<&'a str, Vec<&'a Diagnostic>>>,
    /// The classes of the input's and the cluster's volumes.
    volume_classes: OnceLock<rustc_hash::FxHashSet<&'a str>>,
}

impl<'a> Input<'a> {
    pub fn new(files: &'a [File], setting: Setting<'a>) -> Self {
        let objects = files.iter().enumerate().flat_map(|(at, file)| {
            file.manifests.iter().enumerate().map(move |(index, manifest)| {
                let kind = Kind::of(manifest.api_version(), manifest.kind());
                let mut errors = manifest.diagnostics.iter().filter(|one| one.severity == Severity::Error);
                Subject {
                    manifest,
                    place: (at, index),
                    kind,
                    namespace: match kind {
                        Some(kind) if !kind.is_namespaced() => "",
                        _ => manifest.namespace_or(setting.namespace),
                    },
                    is_valid: manifest.was_checked() && errors.all(is_of_placement),
                }
            })
        });
        Self {
            objects: objects.collect(),
            setting,
            by_name: OnceLock::new(),
            by_label: OnceLock::new(),
            minimums: OnceLock::new(),
            causes: OnceLock::new(),
            volume_classes: OnceLock::new(),
        }
    }

    pub fn valid_objects(&self) -> impl Iterator<Item = &Subject<'a>> {
        self.objects.iter().filter(|one| one.is_valid)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Subject<'a>> {
        self.objects.iter().filter(move |one| one.kind == Some(kind))
    }

    /// Of two with one name, the last.
    pub fn find(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Subject<'a>> {
        let by_name = self.by_name.get_or_init(|| {
            let all = self.objects.iter().enumerate();
            all.filter_map(|(at, one)| Some(((one.kind?, one.namespace, one.manifest.name()), at))).collect()
        });
        by_name.get(&(kind, namespace, name)).map(|at| &self.objects[*at])
    }

    /// Whether no later object replaces it.
    pub fn is_last(&self, one: &Subject) -> bool {
        let last = one.kind.and_then(|kind| self.find(kind, one.namespace, one.manifest.name()));
        one.manifest.name().is_empty() || last.is_none_or(|last| last.place == one.place)
    }

    /// The workloads whose pods a selector matches.
    pub fn selected<'s>(
        &'s self,
        namespace: &'s str,
        selector: &'s LabelSelector,
    ) -> impl Iterator<Item = &'s Subject<'s>> {
        let by_label = self.by_label.get_or_init(|| {
            let mut index = FxHashMap::<_, Vec<usize>>::default();
            let all = self.objects.iter().enumerate();
            for (at, one) in all.filter(|(_, one)| one.template().is_some() && self.is_last(one)) {
                for label in one.written_labels().map(Some).chain([None]) {
                    index.entry((one.namespace, label)).or_default().push(at);
                }
            }
            index
        });
        let by_label: &'s ByLabel<'s> = by_label;
        let objects: &'s [Subject<'s>] = &self.objects;
        let with = |label| by_label.get(&(namespace, label)).map_or(&[][..], Vec::as_slice);
        let choices = selector.required_labels().map(|(key, values)| {
            values.iter().unique().map(|value| with(Some((key.as_str(), value.as_str())))).collect_vec()
        });
        let candidates = match choices.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>())
        {
            Some(lists) => Either::Left(lists.into_iter().flatten()),
            None => Either::Right(with(None).iter()),
        };
        candidates.map(move |at| &objects[*at]).filter(move |one| selector.matches(&one.pod_labels()))
    }

    /// How many pods a workload is to have.
    pub fn replicas(&self, one: &Subject) -> usize {
        let Some(kind) = one.kind else { return 0 };
        let minimums = self.minimums.get_or_init(|| {
            let autoscalers = self.of_kind(Kind::HorizontalPodAutoscaler).map(|autoscaler| {
                let target = autoscaler.spec().get("scaleTargetRef");
                let least = autoscaler.spec().get("minReplicas").int().unwrap_or(1);
                ([autoscaler.namespace, target.get("kind").str(), target.get("name").str()], least)
            });
            autoscalers.collect()
        });
        let target = kind.reference(one.namespace, one.manifest.name());
        let cluster = self.setting.cluster;
        let least = minimums
            .get(&[one.namespace, kind.name(), one.manifest.name()])
            .copied()
            .or_else(|| Some(cluster?.hpa_of(&target)?.spec.min_replicas.unwrap_or(1).into()));
        let live = cluster.and_then(|cluster| Some(cluster.workload(&target)?.replicas()));
        match ReplicasFrom::resolve(
            kind,
            self.setting.replicas,
            |field| one.spec().get(field).int(),
            live,
            least,
        ) {
            // An autoscaler raises any count but 0 to its minimum.
            (count @ 1.., ReplicasFrom::Manifest | ReplicasFrom::Cluster) => {
                count.max(least.unwrap_or(0).max(0) as usize)
            }
            (count, _) => count,
        }
    }

    /// Whether placement gave such a cause: for the object, or if it has no pods, for one in its namespace.
    pub fn has_cause(&self, one: &Subject, is_it: impl Fn(&Diagnostic) -> bool) -> bool {
        if one.template().is_some() {
            return one.causes().any(is_it);
        }
        let causes = self.causes.get_or_init(|| {
            let all = self.objects.iter().flat_map(|one| one.causes().map(|cause| (one.namespace, cause)));
            all.into_group_map().into_iter().collect()
        });
        causes.get(one.namespace).is_some_and(|causes| causes.iter().copied().any(is_it))
    }

    pub fn has_volume_of_class(&self, class: &str) -> bool {
        let classes = self.volume_classes.get_or_init(|| {
            let live = self.setting.cluster.into_iter().flat_map(|cluster| cluster.volumes.iter());
            let written =
                self.of_kind(Kind::PersistentVolume).map(|one| one.spec().get("storageClassName").str());
            live.map(|volume| volume.class()).chain(written).collect()
        });
        classes.contains(class)
    }
}
