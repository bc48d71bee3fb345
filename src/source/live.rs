//! Lists kinds from an API server, each at most once, and records how much of each could be read.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{
    Contents, ListScope,
    api::{Api, ApiError, Body, ConnectionFlags, ListRequest},
    json,
    share::Shared,
};
use crate::{
    cluster::{Coverage, KindCoverage, UnreadReason, Version},
    error::{Error, Result},
    model::{KUEUE_GROUP, Kind, Object, READ_CONFIG_MAPS, Text},
    sorting::OrderSlice,
};

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let offline = match error {
            ApiError::NoKubeconfig => "; or, without a cluster, use --snapshot FILE or --demo",
            _ => "",
        };
        Error::new(&error, error.hint() + offline)
    }
}

/// The versions of Kueue's API that are read, the preferred one first. Only Cohort began in `v1alpha1`.
const KUEUE_VERSIONS: [&str; 3] =
    ["kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1alpha1"];

pub fn collection_path(kind: Kind, namespace: Option<&str>) -> String {
    path_in(kind.api_version(), kind, namespace)
}

fn path_in(api_version: &str, kind: Kind, namespace: Option<&str>) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let within = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    format!("/{root}/{api_version}{within}/{}", kind.plural())
}

pub struct Live {
    pub api: Arc<Api>,
    pub has_read_params: bool,
    /// The ConfigMaps that were asked for by namespace and name.
    pub asked_by_name: FxHashSet<(Text, &'static str)>,
    digests: bool,
    shared: Mutex<Shared>,
    unread: FxHashSet<(Kind, ListScope)>,
    /// The version in which each of Kueue's kinds is served, once the server has been asked.
    kueue_versions: Option<BTreeMap<Kind, &'static str>>,
}

impl Live {
    pub fn connect(flags: &ConnectionFlags, digests: bool) -> Result<Self> {
        let api = Api::connect(flags)?.into();
        Ok(Self {
            api,
            has_read_params: false,
            asked_by_name: FxHashSet::default(),
            digests,
            shared: Mutex::default(),
            unread: FxHashSet::default(),
            kueue_versions: None,
        })
    }

    /// None where a proxy in front of the server keeps it back.
    pub fn version(&self) -> Result<Option<Version>> {
        match self.api.server_version() {
            Ok(text) => Ok(text.parse().ok()),
            Err(ApiError::Forbidden { .. } | ApiError::NotFound) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Lists what `contents` still lacks, and says whether there was any such thing.
    pub fn read(&mut self, mut wanted: Vec<(Kind, ListScope)>, contents: &mut Contents) -> Result<bool> {
        let Contents { objects, coverage, .. } = contents;
        let asks_for_kueue = self.kueue_versions.is_none() && wanted.iter().any(|(kind, _)| kind.is_kueues());
        if asks_for_kueue {
            let served = self.served_by_kueue()?;
            let absent = Kind::KUEUE.into_iter().filter(|kind| !served.contains_key(kind));
            absent.for_each(|kind| coverage.set(kind, KindCoverage::All));
            self.kueue_versions = Some(served);
        }
        wanted.retain(|want| !is_read(coverage, want) && !self.unread.contains(want));
        if wanted.is_empty() {
            return Ok(asks_for_kueue);
        }
        wanted.order_by_key(|(kind, _)| *kind);
        let version = |kind: Kind| self.kueue_versions.as_ref()?.get(&kind).copied();
        let requests = wanted
            .iter()
            .map(|(kind, scope)| {
                request(version(*kind).unwrap_or(kind.api_version()), *kind, scope, coverage)
            })
            .collect_vec();
        let lists = self.api.list(&requests, |index, page| self.decode(wanted[index].0, page));

        let mut fallbacks = Vec::new();
        for ((kind, scope), list) in wanted.into_iter().zip(lists) {
            let list = match list {
                Ok(list) => list,
                Err(ApiError::NotFound) if self.is_absent(kind) => Vec::new(),
                Err(error) => {
                    let gap = gap(error)?;
                    if gap == UnreadReason::Forbidden && scope == ListScope::Cluster && kind.is_namespaced() {
                        fallbacks.push((kind, ListScope::Namespace(self.api.namespace().into())));
                    }
                    coverage.set_gap(kind, gap);
                    self.unread.insert((kind, scope));
                    continue;
                }
            };
            for object in list {
                // One of `READ_CONFIG_MAPS` may have been read whole already.
                if kind != Kind::ConfigMap || objects.find(&object.metadata().reference()).is_none() {
                    objects.insert(object);
                }
            }
            let reach = match (coverage.reach(kind).clone(), scope) {
                (KindCoverage::Only { mut namespaces, gap }, ListScope::Namespace(namespace)) => {
                    namespaces.push(namespace);
                    KindCoverage::Only { namespaces, gap }
                }
                _ => KindCoverage::All,
            };
            coverage.set(kind, reach);
        }
        self.read(fallbacks, contents)?;
        Ok(true)
    }

    /// RBAC refuses a list even of a kind that the server does not have, so only discovery shows that Kueue is absent.
    fn served_by_kueue(&self) -> Result<BTreeMap<Kind, &'static str>> {
        let offered = match self.api.group_versions(KUEUE_GROUP) {
            Ok(offered) => offered,
            Err(ApiError::NotFound) => Vec::new(),
            // The lists themselves then say what this user may read.
            Err(ApiError::Forbidden { .. }) => {
                return Ok(Kind::KUEUE.map(|kind| (kind, kind.api_version())).into());
            }
            Err(error) => return Err(error.into()),
        };
        let versions = KUEUE_VERSIONS
            .into_iter()
            .filter(|version| offered.iter().any(|one| one == version))
            .collect_vec();
        let served = self.api.discover(versions.iter().copied());
        let of_kind = |kind: Kind| {
            let may_have =
                |version: &&&str| !matches!(served.has_resource(version, kind.plural()), Ok(false));
            Some((kind, *versions.iter().find(may_have)?))
        };
        Ok(Kind::KUEUE.into_iter().filter_map(of_kind).collect())
    }

    /// Whether discovery says that the server has no such kind. A 404 alone may come from a proxy.
    fn is_absent(&self, kind: Kind) -> bool {
        if kind.is_custom() {
            return true;
        }
        let version = kind.api_version();
        match self.api.discover([version]).has_resource(version, kind.plural()) {
            Ok(is_served) => !is_served && !matches!(kind, Kind::Pod | Kind::Node),
            // Every supported release has the other versions, unless their whole group is turned off.
            Err(ApiError::NotFound) => Kind::DEVICES.contains(&kind) || self.api.lacks_group(version),
            Err(_) => false,
        }
    }

    /// The objects with this name, or why they were not read. Only `READ_CONFIG_MAPS` are read whole.
    pub fn named(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Result<Vec<Object>, UnreadReason>> {
        let request = ListRequest {
            path: collection_path(kind, namespace),
            field_selector: Some(format!("metadata.name={name}")),
            metadata_only: !READ_CONFIG_MAPS.contains(&name),
            ..ListRequest::default()
        };
        match self.api.list(&[request], |_, page| self.decode(kind, page)).remove(0) {
            Ok(list) => Ok(Ok(list)),
            Err(ApiError::NotFound) if self.is_absent(kind) => Ok(Ok(Vec::new())),
            Err(error) => gap(error).map(Err),
        }
    }

    fn decode(&self, kind: Kind, page: Body) -> Result<Vec<Object>, String> {
        let mut objects = json::read_page(page.into_reader(), kind, self.digests)?;
        objects.retain(|object| !matches!(object, Object::Event(event) if !event.is_read()));
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        objects.iter_mut().for_each(|object| shared.share(object));
        Ok(objects)
    }
}

/// Why a failed list left its kind unread. A failed connection is an error instead.
fn gap(error: ApiError) -> Result<UnreadReason> {
    match error {
        _ if error.affects_every_request() => Err(error.into()),
        ApiError::Forbidden { .. } => Ok(UnreadReason::Forbidden),
        ApiError::NotFound => Ok(UnreadReason::Failed("the API server answered 404".into())),
        error => Ok(UnreadReason::Failed(error.to_string().into())),
    }
}

fn is_read(coverage: &Coverage, (kind, scope): &(Kind, ListScope)) -> bool {
    match scope {
        ListScope::Cluster => coverage.knows_all(*kind),
        ListScope::Namespace(namespace) => coverage.knows(*kind, namespace),
    }
}

fn request(api_version: &str, kind: Kind, scope: &ListScope, coverage: &Coverage) -> ListRequest {
    let (namespace, read): (_, &[Text]) = match (scope, coverage.reach(kind)) {
        (ListScope::Namespace(namespace), _) => (Some(namespace.as_str()), &[]),
        (ListScope::Cluster, KindCoverage::Only { namespaces, .. }) => (None, namespaces),
        (ListScope::Cluster, _) => (None, &[]),
    };
    let others = read.iter().map(|namespace| format!("metadata.namespace!={namespace}")).join(",");
    ListRequest {
        path: path_in(api_version, kind, namespace),
        field_selector: (!others.is_empty()).then_some(others),
        label_selector: None,
        metadata_only: matches!(kind, Kind::Namespace | Kind::ConfigMap),
    }
}
