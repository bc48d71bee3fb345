//! Sends one request and reads its whole answer, with deadlines and retries.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Request, Response};
use kube::client::{ClientBuilder, ConfigExt};
use kube::core::Status;
use kube::{Client, Config};
use tokio::runtime::{self, Handle, Runtime};
use tokio::time::timeout;
use tower::buffer::BufferLayer;

use super::error::{ApiError, one_line};

/// Retries of a failure for which the server named no time to come back.
const RETRIES: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Limits {
    /// For one request with its retries.
    pub request: Duration,
    /// For the head of an answer, while the server has never given one.
    pub first_contact: Duration,
    /// Before the first retry; it doubles after each.
    pub pause: Duration,
}

impl Limits {
    pub fn new(request_timeout: Option<Duration>) -> Self {
        let chosen = request_timeout.filter(|timeout| !timeout.is_zero());
        Self {
            request: chosen.unwrap_or(Duration::from_secs(60)),
            first_contact: chosen.unwrap_or(Duration::from_secs(10)),
            pause: Duration::from_millis(100),
        }
    }
}

pub(super) struct Transport {
    client: Client,
    handle: Handle,
    runtime: Option<Runtime>,
    limits: Limits,
    /// Host and port, for messages.
    server: String,
    contacted: AtomicBool,
}

impl Transport {
    pub fn new(config: Config, limits: Limits) -> Result<Self, ApiError> {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| ApiError::Runtime { cause: error.to_string() })?;
        let handle = runtime.handle().clone();
        let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let server = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let client = {
            let _inside = runtime.enter();
            build_client(config).map_err(ApiError::from_setup)?
        };
        Ok(Self { client, handle, runtime: Some(runtime), limits, server, contacted: AtomicBool::new(false) })
    }

    /// The body of a successful answer.
    pub fn read(&self, request: &Request<Vec<u8>>) -> Result<Bytes, ApiError> {
        let response =
            self.send(request, |response| matches!(response.status().as_u16(), 429 | 500 | 502..))?;
        if response.status().is_success() { Ok(response.into_body()) } else { Err(failure(&response)) }
    }

    /// The last answer, whatever its status. Broken connections and `transient` answers are retried.
    pub fn send(
        &self,
        request: &Request<Vec<u8>>,
        transient: impl Fn(&Response<Bytes>) -> bool,
    ) -> Result<Response<Bytes>, ApiError> {
        let started = Instant::now();
        let remaining = || self.limits.request.saturating_sub(started.elapsed());
        let mut retries = 0;
        loop {
            let attempt = async { timeout(remaining(), self.attempt(request)).await };
            let outcome = self.handle.block_on(attempt).map_err(|_| self.timed_out(self.limits.request))?;
            let asked = match &outcome {
                Ok(response) if transient(response) => retry_after(response),
                Err(ApiError::Interrupted { .. }) => None,
                _ => return outcome,
            };
            let pause = asked.unwrap_or_default().max(self.limits.pause * (1 << retries.min(RETRIES)));
            if (asked.is_none() && retries >= RETRIES) || pause >= remaining() {
                return outcome;
            }
            std::thread::sleep(pause);
            retries += 1;
        }
    }

    async fn attempt(&self, request: &Request<Vec<u8>>) -> Result<Response<Bytes>, ApiError> {
        let broken = |error| ApiError::from_transport(&error, &self.server);
        let head = self.client.send(request.clone().map(Into::into));
        let response = if self.contacted.load(Ordering::Relaxed) {
            head.await
        } else {
            let limit = self.limits.first_contact;
            timeout(limit, head).await.map_err(|_| self.timed_out(limit))?
        };
        let (parts, body) = response.map_err(broken)?.into_parts();
        self.contacted.store(true, Ordering::Relaxed);
        Ok(Response::from_parts(parts, body.collect_bytes().await.map_err(broken)?))
    }

    fn timed_out(&self, after: Duration) -> ApiError {
        ApiError::Timeout { server: self.server.clone(), after }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        // A plain drop would wait for a name lookup that has already been given up on.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn build_client(mut config: Config) -> kube::Result<Client> {
    // rustls panics if a build enables two providers and none is chosen. An error means that one has been.
    #[expect(deprecated, reason = "ring is the provider that kube is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // The library would retry a budget's refusal of an eviction for minutes.
    config.default_retry = false;
    let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));

    // The library runs an exec plugin three times per client, and cloud plugins take a second each.
    // A plugin that yields a token needs only this one run.
    if config.auth_info.exec.is_some()
        && let Some(authentication) = config.auth_layer()?
    {
        (config.auth_info.exec, config.auth_info.auth_provider) = (None, None);
        let builder = ClientBuilder::try_from(config)?.with_layer(&BufferLayer::new(64));
        return Ok(builder.with_layer(&authentication).build());
    }
    Client::try_from(config)
}

fn retry_after(response: &Response<Bytes>) -> Option<Duration> {
    response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

/// The API server's own account of a failure; a proxy's error page gives none.
pub(super) fn status(response: &Response<Bytes>) -> Option<Status> {
    serde_json::from_slice::<Status>(response.body()).ok().filter(|status| status.status.is_some())
}

/// The error for an unsuccessful answer.
pub(super) fn failure(response: &Response<Bytes>) -> ApiError {
    let code = response.status();
    let message = status(response).map(|status| one_line(status.message)).filter(|text| !text.is_empty());
    let message = message.unwrap_or_else(|| code.canonical_reason().unwrap_or("no reason given").to_owned());
    match code.as_u16() {
        401 => ApiError::Unauthorized,
        403 => ApiError::Forbidden { message },
        404 => ApiError::NotFound,
        410 => ApiError::Expired,
        code => ApiError::Status { code, message },
    }
}
