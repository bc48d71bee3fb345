//! Where a cluster comes from: a live API server, files, or the built-in demo. All cluster I/O is here.

mod ahead;
mod api;
mod aws_instance_types;
pub mod baseline;
mod boundary;
pub mod build;
mod digest;
mod file;
mod instance_types;
mod interrupt;
mod json;
mod live;
mod manifests;
pub mod modeline;
pub mod names;
mod params;
mod publish;
pub mod repo;
pub mod save;
mod scheduler_config;
mod schema_location;
mod secret_names;
mod share;
pub mod spinner;
#[cfg(test)]
mod tests;
mod text_file;
pub mod variables;
mod watch;
mod web;
mod window;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

pub use api::{Answer, Api, ApiError, Applied, Apply, ConnectionFlags, DryRun, Served, StatusCause};
pub use boundary::Boundary;
pub use file::read_node;
pub use json::decode_manifest;
use live::Live;
pub use live::collection_path;
pub use manifests::{ManifestInput, read_manifests};
pub use schema_location::SchemaLocations;
pub use watch::Watching;
pub use web::without_credentials;
pub use window::without_position;

use crate::{
    cluster::{
        Behaviour, Cluster, Coverage, Documents, KindCoverage, Profiles, UnreadReason, Version,
        autoscaler_flag, cluster_autoscaler_pods, has_kueue, kueue_namespace,
    },
    error::Result,
    manifest::rules::syntax::DNS_LABEL,
    model::{
        AUTOSCALER_PRIORITIES, AUTOSCALER_STATUS, InstanceType, KUEUE_CONFIG, Kind, Objects, SchedulerConfig,
        Text, Timestamp,
    },
};

pub enum Location {
    Live(Box<ConnectionFlags>),
    Files(Vec<PathBuf>),
    Demo,
}

pub struct SourceOptions {
    pub location: Location,
    pub namespace: Option<Text>,
    pub version: Option<Version>,
    /// Whether each workload gets a digest of its whole pod template, which is slow.
    pub digests: bool,
    pub instance_types: Option<PathBuf>,
    pub scheduler_config: Option<PathBuf>,
}

/// Where objects of a kind are wanted from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ListScope {
    Cluster,
    Namespace(Text),
}

impl ListScope {
    pub fn namespace(&self) -> Option<&Text> {
        if let Self::Namespace(namespace) = self { Some(namespace) } else { None }
    }

    pub fn of(&self, kinds: impl IntoIterator<Item = Kind>) -> impl Iterator<Item = (Kind, ListScope)> {
        kinds.into_iter().map(|kind| (kind, if kind.is_namespaced() { self.clone() } else { Self::Cluster }))
    }
}

/// What has been read so far.
#[derive(Default)]
struct Contents {
    objects: Objects,
    coverage: Coverage,
    documents: Arc<Documents>,
    version: Option<Version>,
    time: Option<Timestamp>,
}

enum Backend {
    Live(Box<Live>),
    /// Files, by name. They are read whole when opened.
    Files(String),
}

/// A cluster that is read as far as the question needs.
pub struct Source {
    backend: Backend,
    contents: Contents,
    namespace: Text,
    /// The contents with their indexes, as they were last asked for.
    indexed: Option<Cluster>,
    has_read_more: bool,
    instance_types: Option<Arc<[InstanceType]>>,
    scheduler_config: Option<SchedulerConfig>,
}

/// Freeing a large cluster takes a tenth of a run. A process that is about to end does not wait for this.
pub fn drop_in_background(value: impl Send + 'static) {
    // Without a thread, the value is dropped here.
    let _ = std::thread::Builder::new().spawn(move || drop(value));
}

/// In whole seconds, like the times in objects.
fn now() -> Option<Timestamp> {
    Timestamp::from_second(Timestamp::now().as_second()).ok()
}

impl Drop for Source {
    fn drop(&mut self) {
        drop_in_background((std::mem::take(&mut self.contents), self.indexed.take()));
    }
}

impl Source {
    pub fn open(options: &SourceOptions) -> Result<Self> {
        let instance_types = options.instance_types.as_deref().map(instance_types::read).transpose()?;
        let scheduler_config = options.scheduler_config.as_deref().map(scheduler_config::read).transpose()?;
        let from_files = |inputs: Vec<file::Input>| -> Result<_> {
            let backend = Backend::Files(file::names(&inputs));
            let namespace = options.namespace.clone().unwrap_or("default".into());
            Ok((
                backend,
                spinner::during("Reading the snapshot", || file::load(inputs, options.digests))?,
                namespace,
            ))
        };
        let (backend, mut contents, namespace) = match &options.location {
            Location::Demo => {
                let (backend, mut contents, namespace) = from_files(vec![file::Input::demo()])?;
                // The demo is a whole cluster, so a kind that it lacks was not left out.
                for &kind in Kind::ALL {
                    if *contents.coverage.reach(kind) == KindCoverage::AssumedEmpty {
                        contents.coverage.set(kind, KindCoverage::All);
                    }
                }
                (backend, contents, namespace)
            }
            Location::Files(paths) => {
                from_files(paths.iter().map(|path| file::Input::open(path)).collect::<Result<_>>()?)?
            }
            Location::Live(flags) => {
                let live = Live::connect(flags, options.digests)?;
                let contents = Contents { version: live.version()?, time: now(), ..Contents::default() };
                let namespace = live.api.namespace().into();
                (Backend::Live(Box::new(live)), contents, namespace)
            }
        };
        contents.version = options.version.or(contents.version);
        Ok(Self {
            backend,
            contents,
            namespace,
            indexed: None,
            has_read_more: false,
            instance_types,
            scheduler_config,
        })
    }

    /// None where a live cluster is meant, but nothing says which.
    pub fn open_if_configured(options: &SourceOptions) -> Result<Option<Self>> {
        match Self::open(options) {
            Err(error) if error == ApiError::NoKubeconfig.into() => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Makes sure that these have been read, as far as they can be. `coverage` says how far that is.
    pub fn require(&mut self, wanted: impl IntoIterator<Item = (Kind, ListScope)>) -> Result<()> {
        let mut wanted: Vec<_> = wanted.into_iter().collect();
        // RBAC would refuse the list even where the server has no such kind.
        if !self.version().has(Behaviour::DeviceTaintRules) {
            wanted.retain(|(kind, _)| *kind != Kind::DeviceTaintRule);
        }
        if let Backend::Live(live) = &mut self.backend
            && live.read(wanted.clone(), &mut self.contents)?
        {
            self.has_read_more = true;
        }
        wanted.iter().for_each(|(kind, scope)| self.need(*kind, scope.namespace().map(Text::as_str)));
        Ok(())
    }

    fn need(&mut self, kind: Kind, namespace: Option<&str>) {
        if self.contents.coverage.need(kind, namespace) {
            self.has_read_more = true;
        }
    }

    /// Reads Karpenter's NodePools with, if there are any, what they refer to, and cluster-autoscaler's ConfigMaps.
    pub fn require_autoscalers(&mut self) -> Result<()> {
        self.require(ListScope::Cluster.of([Kind::NodePool]))?;
        let classes = self.objects().node_pools.iter().map(|pool| &pool.spec.template.spec.node_class_ref);
        let kinds = classes
            .flat_map(|class| [Some(Kind::NodeClaim), Kind::of(&format!("{}/", class.group), &class.kind)]);
        let kinds: BTreeSet<_> = kinds.flatten().collect();
        self.require(ListScope::Cluster.of(kinds))?;
        let own_pod = cluster_autoscaler_pods(self.objects()).next();
        let home = Text::from(
            own_pod
                .and_then(|pod| autoscaler_flag(pod, "namespace"))
                .filter(|home| DNS_LABEL.matches(home))
                .unwrap_or("kube-system"),
        );
        self.require_config_map(&home, AUTOSCALER_STATUS)?;
        if self.objects().config_maps.get(&home, AUTOSCALER_STATUS).is_some() {
            self.require_config_map(&home, AUTOSCALER_PRIORITIES)?;
        }
        Ok(())
    }

    /// Reads Kueue's settings, if anything shows that it is installed.
    pub fn require_kueue_settings(&mut self) -> Result<()> {
        let home = Some(kueue_namespace(self.objects()))
            .filter(|home| has_kueue(self.objects()) && DNS_LABEL.matches(home));
        home.map_or(Ok(()), |home| self.require_config_map(&home, KUEUE_CONFIG))
    }

    fn require_config_map(&mut self, namespace: &Text, name: &'static str) -> Result<()> {
        if let Backend::Live(live) = &mut self.backend
            && live.asked_by_name.insert((namespace.clone(), name))
        {
            match live.named(Kind::ConfigMap, Some(namespace), name)? {
                Ok(found) => {
                    for object in found {
                        self.contents.objects.insert(object);
                        self.has_read_more = true;
                    }
                }
                Err(UnreadReason::Forbidden) => {}
                Err(gap) => self.contents.coverage.set_gap(Kind::ConfigMap, gap),
            }
        }
        self.need(Kind::ConfigMap, Some(namespace));
        Ok(())
    }

    /// Reads the admission policies and, only if there are any, their bindings and params.
    pub fn require_policies(&mut self) -> Result<()> {
        let mutating =
            self.version().has(Behaviour::MutatingPolicies).then_some(Kind::MutatingAdmissionPolicy);
        self.require(ListScope::Cluster.of(mutating.into_iter().chain([Kind::ValidatingAdmissionPolicy])))?;
        let Objects { policies, mutating_policies, .. } = self.objects();
        let bindings = [
            (!policies.is_empty()).then_some(Kind::ValidatingAdmissionPolicyBinding),
            (!mutating_policies.is_empty()).then_some(Kind::MutatingAdmissionPolicyBinding),
        ];
        self.require(ListScope::Cluster.of(bindings.into_iter().flatten()))?;
        if let Backend::Live(live) = &mut self.backend
            && !std::mem::replace(&mut live.has_read_params, true)
            && !self.contents.objects.policy_bindings.is_empty()
        {
            params::read(&live.api, &self.contents.objects, Arc::make_mut(&mut self.contents.documents))?;
        }
        Ok(())
    }

    /// The namespaces that have an object of this name, as far as can be found out.
    pub fn namespaces_with(&self, kind: Kind, name: &str) -> Vec<Text> {
        let objects = match &self.backend {
            Backend::Live(live) => live.named(kind, None, name).ok().and_then(Result::ok).unwrap_or_default(),
            Backend::Files(_) => {
                self.objects().of_kind(kind).filter(|one| one.metadata().name == name).collect()
            }
        };
        objects.iter().map(|object| object.metadata().namespace.clone()).collect()
    }

    pub fn cluster(&mut self) -> Cluster {
        let version = self.version();
        let Contents { objects, coverage, time, .. } = &self.contents;
        let mut cluster = match self.indexed.take() {
            Some(current) if !self.has_read_more => current,
            earlier => {
                let now = time.unwrap_or_default();
                Cluster::succeeding(earlier, objects.clone(), coverage.clone(), version, now)
            }
        };
        (self.indexed, self.has_read_more) = (Some(cluster.clone()), false);
        cluster.instance_types = self.instance_types.clone();
        if let Some(config) = &self.scheduler_config {
            cluster.profiles = Profiles::given(config).into();
        }
        cluster.documents = self.contents.documents.clone();
        cluster
    }

    pub fn objects(&self) -> &Objects {
        &self.contents.objects
    }

    pub fn coverage(&self) -> &Coverage {
        &self.contents.coverage
    }

    /// `--namespace`, else the kubeconfig context's, else `default`.
    pub fn namespace(&self) -> &Text {
        &self.namespace
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.contents.time
    }

    pub fn version(&self) -> Version {
        let kubelets = self.objects().nodes.iter().map(|node| &node.status.node_info.kubelet_version);
        let newest = || kubelets.filter_map(|text| text.parse::<Version>().ok()).max_by_key(|v| v.release());
        self.contents.version.or_else(newest).unwrap_or(Version::NEWEST)
    }

    pub fn api(&self) -> Option<&Api> {
        match &self.backend {
            Backend::Live(live) => Some(&*live.api),
            Backend::Files(_) => None,
        }
    }

    pub fn file_names(&self) -> Option<String> {
        match &self.backend {
            Backend::Live(_) => None,
            Backend::Files(names) => Some(names.clone()),
        }
    }
}
