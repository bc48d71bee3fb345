//! Talks to a live API server: a synchronous facade that knows nothing of the cluster model.

mod apply;
mod batch;
mod body;
mod connect;
mod discovery;
mod dry_run;
mod error;
mod flags;
mod list;
pub(super) mod names;
mod patch;
mod path;
mod secret;
#[cfg(test)]
mod tests;
mod transport;
mod watch;

pub use apply::{Applied, Apply};
pub use body::Body;
pub use discovery::Served;
pub use dry_run::{Answer, DryRun, StatusCause};
pub use error::ApiError;
pub use flags::ConnectionFlags;
pub use list::ListRequest;
pub use watch::Change;

use std::sync::OnceLock;

use bytes::Bytes;
use connect::{Environment, Target};
use transport::{Limits, Transport};

/// A connection to one cluster.
pub struct Api {
    transport: Transport,
    context: Option<String>,
    namespace: String,
    outage: OnceLock<ApiError>,
}

impl Api {
    /// Picks the cluster and loads the credentials, which may run an exec plugin. Asks the cluster nothing.
    pub fn connect(flags: &ConnectionFlags) -> Result<Api, ApiError> {
        Self::connect_in(flags, &Environment::of_process(), Limits::new(flags.request_timeout))
    }

    fn connect_in(flags: &ConnectionFlags, env: &Environment, limits: Limits) -> Result<Api, ApiError> {
        let target = Target::choose(flags, env)?;
        let transport = Transport::new(&target, flags, env, limits)?;
        Ok(Api { transport, context: target.context, namespace: target.namespace, outage: OnceLock::new() })
    }

    /// The first failure of the server or the network that left a single read or a dry run unanswered.
    pub fn outage(&self) -> Option<&ApiError> {
        self.outage.get()
    }

    fn note_outage(&self, error: &ApiError) {
        if error.is_outage() {
            self.outage.get_or_init(|| error.clone());
        }
    }

    /// The kubeconfig context in use, if there is one.
    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// `--namespace`, else the context's, else the pod's own, else `default`.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The server's `gitVersion`, such as `v1.34.3`.
    pub fn server_version(&self) -> Result<String, ApiError> {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            git_version: String,
        }
        let body = self.get("/version")?;
        let version: Version =
            serde_json::from_slice(&body).map_err(|error| ApiError::decode("/version", error))?;
        Ok(version.git_version)
    }

    /// Reads one path, which may carry a query.
    pub fn get(&self, path: &str) -> Result<Bytes, ApiError> {
        super::spinner::show(|| "Waiting for the API server".into(), || self.read(path))
    }

    fn read_json<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        let decoded = serde_json::from_slice(&self.read(path)?);
        decoded.map_err(|error| ApiError::decode(path, error)).inspect_err(|error| self.note_outage(error))
    }

    fn read(&self, path: &str) -> Result<Bytes, ApiError> {
        path::check(path.split_once('?').map_or(path, |(path, _)| path))?;
        let request = http::Request::get(path)
            .header(http::header::ACCEPT, "application/json")
            .body(Vec::new())
            .map_err(|_| ApiError::invalid_path(path))?;
        self.transport.read(&request).map(|body| body.joined()).inspect_err(|error| self.note_outage(error))
    }
}
