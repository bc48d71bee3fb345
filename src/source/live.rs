//! Lists kinds from an API server, each at most once, and records how much of each could be read.

use std::sync::{Arc, Mutex, PoisonError};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{
    Contents, ListScope,
    api::{Api, ApiError, ConnectionFlags, ListRequest},
    json,
    share::Shared,
};
use crate::{
    cluster::{Coverage, KindCoverage, UnreadReason, Version},
    error::{Error, Result},
    model::{AUTOSCALER_PRIORITIES, AUTOSCALER_STATUS, Kind, Object, Text},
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

pub fn collection_path(kind: Kind, namespace: Option<&str>) -> String {
    let root = if kind.api_version().contains('/') { "apis" } else { "api" };
    let within = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    format!("/{root}/{}{within}/{}", kind.api_version(), kind.plural())
}

pub struct Live {
    pub api: Arc<Api>,
    pub has_read_params: bool,
    /// The ConfigMaps that were asked for by namespace and name.
    pub asked_by_name: FxHashSet<(Text, &'static str)>,
    digests: bool,
    shared: Mutex<Shared>,
    unread: FxHashSet<(Kind, ListScope)>,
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
        wanted.retain(|want| !is_read(coverage, want) && !self.unread.contains(want));
        if wanted.is_empty() {
            return Ok(false);
        }
        wanted.sort_by_key(|(kind, _)| *kind);
        let requests = wanted.iter().map(|(kind, scope)| request(*kind, scope, coverage)).collect_vec();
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
                // cluster-autoscaler's status may have been read whole already.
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

    /// The objects with this name, or why they were not read. Only cluster-autoscaler's two ConfigMaps are read whole.
    pub fn named(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Result<Vec<Object>, UnreadReason>> {
        let request = ListRequest {
            path: collection_path(kind, namespace),
            field_selector: Some(format!("metadata.name={name}")),
            metadata_only: ![AUTOSCALER_STATUS, AUTOSCALER_PRIORITIES].contains(&name),
            ..ListRequest::default()
        };
        match self.api.list(&[request], |_, page| self.decode(kind, page)).remove(0) {
            Ok(list) => Ok(Ok(list)),
            Err(ApiError::NotFound) if self.is_absent(kind) => Ok(Ok(Vec::new())),
            Err(error) => gap(error).map(Err),
        }
    }

    fn decode(&self, kind: Kind, page: &[u8]) -> Result<Vec<Object>, String> {
        let mut objects = json::read_page(page, kind, self.digests)?;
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

fn request(kind: Kind, scope: &ListScope, coverage: &Coverage) -> ListRequest {
    let (namespace, read): (_, &[Text]) = match (scope, coverage.reach(kind)) {
        (ListScope::Namespace(namespace), _) => (Some(namespace.as_str()), &[]),
        (ListScope::Cluster, KindCoverage::Only { namespaces, .. }) => (None, namespaces),
        (ListScope::Cluster, _) => (None, &[]),
    };
    let others = read.iter().map(|namespace| format!("metadata.namespace!={namespace}")).join(",");
    ListRequest {
        path: collection_path(kind, namespace),
        field_selector: (!others.is_empty()).then_some(others),
        label_selector: None,
        metadata_only: matches!(kind, Kind::Namespace | Kind::ConfigMap),
    }
}
