//! Follows one collection: a list, and then its changes, from where the last connection left off.

use std::{cell::RefCell, thread, time::Duration};

use kube::core::params::WatchParams;
use serde::Deserialize;
use serde_json::Value;

use super::{Api, ApiError, Body, ListRequest, list::list_metadata};

/// The server ends each watch after this many seconds, so a connection that has died in silence is soon noticed.
const WATCH_SECONDS: u32 = 45;
const GRACE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_secs(1);

pub enum Change<T> {
    /// All that there is, in place of what was known.
    Listed(Vec<T>),
    Stored(T),
    Deleted(T),
    /// Changes will be late, but none is lost.
    CutOff(ApiError),
}

#[derive(Deserialize)]
struct WatchEvent {
    r#type: String,
    object: Value,
}

impl Api {
    /// Runs until `take` returns false, or until an error that trying again would not mend.
    pub fn watch<T>(
        &self,
        path: &str,
        decode_page: impl Fn(Body) -> Result<Vec<T>, String>,
        decode: impl Fn(Value) -> Result<T, String>,
        take: impl Fn(Change<T>) -> bool,
    ) -> Result<(), ApiError> {
        // The resourceVersion up to which all is known. Without one, the collection is listed.
        let known = RefCell::new(None::<String>);
        let version_in = |metadata: &Value| metadata["resourceVersion"].as_str().map(String::from);
        let list = || {
            let listed = RefCell::new(None);
            let all =
                self.whole_list(&ListRequest { path: path.into(), ..ListRequest::default() }, |page| {
                    let metadata = list_metadata(&page).map_err(|error| error.to_string())?;
                    listed.replace(version_in(&metadata.ok_or("missing field `metadata`")?));
                    decode_page(page)
                })?;
            known.replace(listed.take());
            Ok(take(Change::Listed(all)))
        };
        let take_line = |line: &[u8]| {
            let WatchEvent { r#type, object } =
                serde_json::from_slice(line).map_err(|error| ApiError::decode(path, error))?;
            let version = version_in(&object["metadata"]);
            let decoded = |object| decode(object).map_err(|cause| ApiError::decode(path, cause));
            let goes_on = match r#type.as_str() {
                "ADDED" | "MODIFIED" => take(Change::Stored(decoded(object)?)),
                "DELETED" => take(Change::Deleted(decoded(object)?)),
                "BOOKMARK" => true,
                // The server no longer has the changes since that version.
                _ => return Err(ApiError::Expired),
            };
            known.replace(version);
            Ok(goes_on)
        };
        loop {
            let version = known.borrow().clone();
            let outcome = match &version {
                None => list(),
                Some(version) => {
                    let request = kube::core::Request::new(path)
                        .watch(&WatchParams::default().timeout(WATCH_SECONDS), version);
                    let request = request.map_err(|_| ApiError::invalid_path(path))?;
                    self.transport.read_lines(
                        &request,
                        Duration::from_secs(WATCH_SECONDS.into()) + GRACE,
                        take_line,
                    )
                }
            };
            match outcome {
                Ok(false) => return Ok(()),
                Ok(true) if version.is_none() && known.borrow().is_some() => continue,
                Ok(true) => {}
                // A list also renews the credentials.
                Err(ApiError::Expired | ApiError::Unauthorized | ApiError::Decode { .. })
                    if version.is_some() =>
                {
                    _ = known.take()
                }
                Err(error @ (ApiError::Unauthorized | ApiError::Credentials { .. })) => return Err(error),
                Err(error) if error.is_outage() || error == ApiError::Expired => {
                    if !take(Change::CutOff(error)) {
                        return Ok(());
                    }
                }
                Err(error) => return Err(error),
            }
            thread::sleep(PAUSE);
        }
    }
}
