//! Sends one request and reads its answer, with deadlines and retries.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, RETRY_AFTER};
use http::{HeaderValue, Request, Response, StatusCode};
use kube::{client::Body as Incoming, core::Status};
use tokio::runtime::{self, Handle, Runtime};
use tokio::time::timeout;

use super::ConnectionFlags;
use super::body::{Body, next_frame};
use super::connect::{Credentials, Environment, Session, Target, explain_tls_failure};
use super::error::{ApiError, one_line};
use crate::source::spinner;

/// New credentials tried for one request.
const MAX_RENEWALS: u32 = 3;
/// The `-v` from which kubectl lists its requests.
const REQUEST_LOG_LEVEL: u32 = 6;
/// Retries of a failure for which the server named no time to come back.
const RETRIES: u32 = 5;
const MAX_LINE_BYTES: usize = 16 << 20;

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
    credentials: Credentials,
    handle: Handle,
    runtime: Option<Runtime>,
    limits: Limits,
    /// Host and port, for messages.
    server: String,
    contacted: AtomicBool,
    compresses: bool,
    logs: bool,
}

impl Transport {
    pub fn new(
        target: &Target,
        flags: &ConnectionFlags,
        env: &Environment,
        limits: Limits,
    ) -> Result<Self, ApiError> {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| ApiError::Runtime { cause: error.to_string() })?;
        let handle = runtime.handle().clone();
        let credentials = Credentials::new(target, flags, env, handle.clone())?;
        let transport = Self {
            server: credentials.server(),
            compresses: target.cluster.disable_compression != Some(true) && !credentials.is_local(),
            logs: flags.verbosity >= Some(REQUEST_LOG_LEVEL) && !env.is_completing,
            credentials,
            handle,
            runtime: Some(runtime),
            limits,
            contacted: AtomicBool::new(false),
        };
        transport.credentials.session(None)?;
        Ok(transport)
    }

    /// The body of a successful answer.
    pub fn read(&self, request: &Request<Vec<u8>>) -> Result<Body, ApiError> {
        let response =
            self.send(request, |response| matches!(response.status().as_u16(), 429 | 500 | 502..))?;
        if response.status().is_success() { Ok(response.into_body()) } else { Err(failure(&response)) }
    }

    /// The last answer, whatever its status. Broken connections and `transient` answers are retried.
    pub fn send(
        &self,
        request: &Request<Vec<u8>>,
        transient: impl Fn(&Response<Body>) -> bool,
    ) -> Result<Response<Body>, ApiError> {
        let mut session = self.credentials.session(None)?;
        let mut renewals = 0;
        loop {
            let response = self.send_as(&session, request, &transient)?;
            if response.status() != StatusCode::UNAUTHORIZED {
                session.is_renewable.store(true, Ordering::Relaxed);
                return Ok(response);
            }
            let next = self.credentials.session(Some(&session))?;
            if Arc::ptr_eq(&next, &session) || renewals == MAX_RENEWALS {
                return Ok(response);
            }
            (session, renewals) = (next, renewals + 1);
        }
    }

    /// Hands over each line of the answer as it comes, until `take` returns false. Says whether the answer ended first.
    pub fn read_lines(
        &self,
        request: &Request<Vec<u8>>,
        limit: Duration,
        take: impl Fn(&[u8]) -> Result<bool, ApiError>,
    ) -> Result<bool, ApiError> {
        let (session, sent) = (self.credentials.session(None)?, Instant::now());
        let read = async {
            let (parts, mut body) = self.head(&session, request.clone()).await?.into_parts();
            let is_success = parts.status.is_success();
            let rest = if is_success {
                Body::default()
            } else {
                Body::receive(std::mem::replace(&mut body, Incoming::empty())).await.unwrap_or_default()
            };
            let head = Ok(Response::from_parts(parts, rest));
            if self.logs {
                log(request, &head, sent.elapsed());
            }
            if !is_success {
                return Err(failure(&head?));
            }
            let mut unread = Vec::new();
            while let Some(frame) = next_frame(&mut body).await {
                unread.extend(frame.map_err(|error| self.broken(&error))?);
                let whole = memchr::memrchr(b'\n', &unread).map_or(0, |end| end + 1);
                for line in unread[..whole].split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                    if !take(line)? {
                        return Ok(false);
                    }
                }
                if unread.drain(..whole).len() == 0 && unread.len() > MAX_LINE_BYTES {
                    return Err(ApiError::decode(request.uri().path(), "a line is longer than any object"));
                }
            }
            Ok(true)
        };
        self.handle
            .block_on(async { timeout(limit, read).await })
            .unwrap_or_else(|_| Err(self.timed_out(limit)))
    }

    /// The deadline starts here, so that the time a login takes does not count.
    fn send_as(
        &self,
        session: &Session,
        request: &Request<Vec<u8>>,
        transient: impl Fn(&Response<Body>) -> bool,
    ) -> Result<Response<Body>, ApiError> {
        let started = Instant::now();
        let remaining = || self.limits.request.saturating_sub(started.elapsed());
        let mut retries = 0;
        loop {
            let sent = Instant::now();
            let attempt = async { timeout(remaining(), self.attempt(session, request)).await };
            let outcome =
                self.handle.block_on(attempt).unwrap_or_else(|_| Err(self.timed_out(self.limits.request)));
            if self.logs {
                log(request, &outcome, sent.elapsed());
            }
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

    async fn attempt(
        &self,
        session: &Session,
        request: &Request<Vec<u8>>,
    ) -> Result<Response<Body>, ApiError> {
        let mut request = request.clone();
        if self.compresses {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let (parts, body) = self.head(session, request).await?.into_parts();
        let mut body = Body::receive(body).await.map_err(|error| self.broken(&error))?;
        if parts.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") && !body.is_empty()
        {
            body = body.gunzip().map_err(|error| ApiError::Interrupted {
                server: self.server.clone(),
                cause: one_line(error),
            })?;
        }
        Ok(Response::from_parts(parts, body))
    }

    /// The answer, with its body still to come.
    async fn head(
        &self,
        session: &Session,
        mut request: Request<Vec<u8>>,
    ) -> Result<Response<Incoming>, ApiError> {
        request.headers_mut().extend(session.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let head = session.client.send(request.map(Into::into));
        let response = if self.contacted.load(Ordering::Relaxed) {
            head.await
        } else {
            let limit = self.limits.first_contact;
            timeout(limit, head).await.map_err(|_| self.timed_out(limit))?
        };
        let response = response.map_err(|error| self.broken(&error))?;
        self.contacted.store(true, Ordering::Relaxed);
        Ok(response)
    }

    fn broken(&self, error: &kube::Error) -> ApiError {
        explain_tls_failure(ApiError::from_transport(error, &self.server))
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

/// Headers and bodies are left out at every level: they hold credentials and manifests.
fn log(request: &Request<Vec<u8>>, outcome: &Result<Response<Body>, ApiError>, took: Duration) {
    let outcome = outcome.as_ref().map_or_else(one_line, |response| response.status().to_string());
    let line = format!("{} {} {outcome} in {} ms", request.method(), request.uri(), took.as_millis());
    let _ = spinner::pause(|| writeln!(io::stderr(), "{line}"));
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

/// The API server's `Status` for a failure. A proxy's error page has none.
pub(super) fn status(response: &Response<Body>) -> Option<Status> {
    serde_json::from_slice::<Status>(&response.body().joined()).ok().filter(|status| status.status.is_some())
}

/// The error for an unsuccessful answer.
pub(super) fn failure(response: &Response<Body>) -> ApiError {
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
