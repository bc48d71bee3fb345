//! Paged lists. Each holds at most two pages in memory: one being decoded, one being downloaded.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fmt, io::BufReader, thread};

use http::HeaderValue;
use http::header::ACCEPT;
use kube::core::params::ListParams;
use rustc_hash::FxHashSet;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::{Api, ApiError, Body, batch, path};
use crate::source::spinner;

/// Each page costs the server a fixed time, and us its memory: with their managed fields, these many pods can be 14 MB.
const PAGE_SIZE: u32 = 800;
/// How often a list starts again after its continue token has expired.
const RESTARTS: usize = 2;
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Debug, Default)]
pub struct ListRequest {
    /// A collection, such as `/api/v1/namespaces/shop/pods`.
    pub path: String,
    pub field_selector: Option<String>,
    pub label_selector: Option<String>,
    /// Asks for a PartialObjectMetadataList; a server without one sends whole objects.
    pub metadata_only: bool,
}

impl Api {
    /// One result per request, in order: the whole list or an error, never a part.
    ///
    /// `decode` gets the request's index and one page of JSON. Lists start in the order given, so put
    /// the biggest first. A list that restarts has its pages decoded again.
    pub fn list<T: Send>(
        &self,
        requests: &[ListRequest],
        decode: impl Fn(usize, Body) -> Result<Vec<T>, String> + Sync,
    ) -> Vec<Result<Vec<T>, ApiError>> {
        let (lists, objects) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let message = || {
            let (lists, objects) = (lists.load(Relaxed), objects.load(Relaxed));
            format!("Reading the cluster: {objects} objects, {lists} of {} lists done", requests.len())
        };
        let read = |index: usize| {
            let result = self.whole_list(&requests[index], |body| {
                let items = decode(index, body)?;
                objects.fetch_add(items.len(), Relaxed);
                Ok(items)
            });
            lists.fetch_add(1, Relaxed);
            result
        };
        spinner::show(message, || batch::run(requests.len(), read))
    }

    pub(super) fn whole_list<T>(
        &self,
        request: &ListRequest,
        decode: impl Fn(Body) -> Result<Vec<T>, String>,
    ) -> Result<Vec<T>, ApiError> {
        path::check_collection(&request.path)?;
        (0..=RESTARTS)
            .map(|_| self.all_pages(request, &decode))
            .find(|result| !matches!(result, Err(ApiError::Expired)))
            .unwrap_or(Err(ApiError::Expired))
    }

    fn all_pages<T>(
        &self,
        request: &ListRequest,
        decode: impl Fn(Body) -> Result<Vec<T>, String>,
    ) -> Result<Vec<T>, ApiError> {
        let undecodable = |cause: String| ApiError::decode(&request.path, cause);
        let mut items = Vec::new();
        let mut seen = FxHashSet::default();
        let mut body = self.page(request, None)?;
        loop {
            let token = continue_token(&body).map_err(|error| undecodable(error.to_string()))?;
            if token.clone().is_some_and(|token| !seen.insert(token)) {
                return Err(undecodable("the server keeps sending the same page".into()));
            }
            let (decoded, next) = thread::scope(|scope| {
                let next = token.clone().map(|token| scope.spawn(|| self.page(request, Some(token))));
                (decode(body), next.map(batch::join))
            });
            items.extend(decoded.map_err(undecodable)?);
            let Some(next) = next else { return Ok(items) };
            body = next?;
        }
    }

    fn page(&self, request: &ListRequest, continue_token: Option<String>) -> Result<Body, ApiError> {
        let params = ListParams {
            field_selector: request.field_selector.clone(),
            label_selector: request.label_selector.clone(),
            limit: Some(PAGE_SIZE),
            continue_token,
            ..ListParams::default()
        };
        let get = kube::core::Request::new(&request.path).list(&params);
        let mut get = get.map_err(|_| ApiError::invalid_path(&request.path))?;
        let accept = if request.metadata_only { METADATA_ONLY } else { "application/json" };
        get.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
        self.transport.read(&get)
    }
}

fn continue_token(page: &Body) -> serde_json::Result<Option<String>> {
    #[derive(serde::Deserialize)]
    struct Metadata {
        r#continue: Option<String>,
    }
    let metadata = list_metadata::<Metadata>(page)?;
    Ok(metadata.and_then(|metadata| metadata.r#continue).filter(|token| !token.is_empty()))
}

/// Reads no further than the list's `metadata`. Built-in kinds put it before `items`, custom ones after.
pub(super) fn list_metadata<M: DeserializeOwned>(page: &Body) -> serde_json::Result<Option<M>> {
    struct FindMetadata<'a, M>(&'a mut Option<M>);

    impl<'de, M: DeserializeOwned> Visitor<'de> for FindMetadata<'_, M> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a Kubernetes list")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<String>()? {
                if key == "metadata" {
                    *self.0 = Some(map.next_value()?);
                    break;
                }
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut metadata = None;
    let page = BufReader::new(page.clone().into_reader());
    let outcome = serde_json::Deserializer::from_reader(page).deserialize_map(FindMetadata(&mut metadata));
    match metadata {
        // The parser objects to the rest being left unread.
        Some(_) => Ok(metadata),
        None => outcome.map(|()| None),
    }
}
