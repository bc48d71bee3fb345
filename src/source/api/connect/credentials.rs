//! The user's current credential, which all requests share, and its renewal.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::HeaderValue;
use jiff::Timestamp;
use kube::Client;
use kube::config::AuthInfo;
use rustls::sign::CertifiedKey;
use secrecy::{ExposeSecret, SecretString};
use tokio::runtime::Handle;

use super::exec::Plugin;
use super::oidc::Oidc;
use super::route::{Route, basic_auth};
use super::{CHECK_KUBECONFIG, Environment, Target, tls};
use crate::source::api::{ApiError, ConnectionFlags};

/// A pod's token is replaced while the pod runs.
const TOKEN_FILE_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Arc<CertifiedKey>>,
    pub expires: Option<Timestamp>,
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue, ApiError> {
    HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| {
        ApiError::config("the token contains a line break or control character", "copy it again")
    })
}

enum Source {
    Fixed(Option<HeaderValue>),
    TokenFile { path: String, fallback: Option<SecretString> },
    Plugin(Box<Plugin>),
    Oidc(Box<Oidc>),
}

impl Source {
    fn fetch(&self, runtime: &Handle) -> Result<Credential, ApiError> {
        match self {
            Self::Fixed(value) => Ok(Credential { authorization: value.clone(), ..Credential::default() }),
            Self::TokenFile { path, fallback } => {
                let token = match (fs::read_to_string(path), fallback) {
                    (Ok(token), _) if !token.trim().is_empty() => token,
                    (_, Some(token)) => token.expose_secret().into(),
                    (read, None) => {
                        let why = read.map_or_else(|error| error.to_string(), |_| "it is empty".into());
                        let cause = format!("could not read the token file {path}: {why}");
                        return Err(ApiError::credentials(cause, CHECK_KUBECONFIG));
                    }
                };
                let expires = Some(Timestamp::now() + TOKEN_FILE_LIFETIME);
                Ok(Credential { authorization: Some(bearer(&token)?), identity: None, expires })
            }
            Self::Plugin(plugin) => plugin.run(),
            Self::Oidc(oidc) => oidc.credential(runtime),
        }
    }
}

/// One credential, and the connections that were opened with it.
pub struct Session {
    pub client: Client,
    pub authorization: Option<HeaderValue>,
    expires: Option<Timestamp>,
    /// False for the replacement of a rejected credential until it has worked, so that renewals end.
    pub is_renewable: AtomicBool,
}

pub struct Credentials {
    route: Route,
    user: AuthInfo,
    source: Source,
    identity: Option<Arc<CertifiedKey>>,
    runtime: Handle,
    /// A failure is kept too: a plugin that failed is not run again by each waiting request.
    current: Mutex<Option<Result<Arc<Session>, ApiError>>>,
}

impl Credentials {
    pub fn new(
        target: &Target,
        flags: &ConnectionFlags,
        env: &Environment,
        runtime: Handle,
    ) -> Result<Self, ApiError> {
        let (route, user) = (Route::new(&target.cluster, env)?, target.user.clone());
        // Like kubectl, send no credentials unencrypted, except a login that is written in the server's URL.
        let identity = if route.server.is_tls() { client_certificate(&user)? } else { None };
        let source = if route.server.login.is_some() || !route.server.is_tls() {
            Source::Fixed(route.server.basic_auth())
        } else if let Some(path) = user.token_file.clone() {
            Source::TokenFile { path, fallback: user.token.clone() }
        } else if let Some(token) = &user.token {
            Source::Fixed(Some(bearer(token.expose_secret())?))
        } else if let Some(name) = &user.username {
            Source::Fixed(Some(basic_auth(
                name,
                user.password.as_ref().map_or("", |secret| secret.expose_secret()),
            )))
        } else if let Some(provider) = &user.auth_provider {
            Source::Oidc(Box::new(Oidc::new(provider, target, flags, env)?))
        } else if let (Some(exec), None) = (&user.exec, &identity) {
            Source::Plugin(Box::new(Plugin::new(exec, target, flags, env)?))
        } else {
            Source::Fixed(None)
        };
        Ok(Self { route, user, source, identity, runtime, current: Mutex::default() })
    }

    /// Host and port, for messages.
    pub fn server(&self) -> String {
        self.route.describe()
    }

    /// Whether the server is on this machine, where compression only costs time.
    pub fn is_local(&self) -> bool {
        self.route.server.is_loopback() && self.route.proxy.is_none()
    }

    /// The session to use now. It differs from `rejected` if new credentials are worth a retry.
    pub fn session(&self, rejected: Option<&Arc<Session>>) -> Result<Arc<Session>, ApiError> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(session) = current.clone().transpose()? else {
            return current.insert(self.open(true)).clone();
        };
        let has_expired = session.expires.is_some_and(|expires| expires < Timestamp::now());
        let needs_replacing = rejected.is_some_and(|rejected| Arc::ptr_eq(rejected, &session))
            && matches!(self.source, Source::Plugin(_) | Source::TokenFile { .. })
            && session.is_renewable.load(Ordering::Relaxed);
        if has_expired || needs_replacing {
            current.insert(self.open(!needs_replacing)).clone()
        } else {
            Ok(session)
        }
    }

    fn open(&self, is_renewable: bool) -> Result<Arc<Session>, ApiError> {
        let Credential { authorization, identity, expires } = self.source.fetch(&self.runtime)?;
        let _inside = self.runtime.enter();
        let identity = identity.or(self.identity.clone());
        Ok(Arc::new(Session {
            client: self.route.client(self.route.server.url.clone(), &self.user, identity)?,
            authorization,
            // A new credential that has already expired means a wrong clock, so the server decides.
            expires: expires.filter(|expires| *expires > Timestamp::now()),
            is_renewable: is_renewable.into(),
        }))
    }
}

fn client_certificate(user: &AuthInfo) -> Result<Option<Arc<CertifiedKey>>, ApiError> {
    let (data, file) = (user.client_certificate_data.as_deref(), user.client_certificate.as_deref());
    let Some(chain) = tls::load("client-certificate", data, file)? else { return Ok(None) };
    let data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let key = tls::load("client-key", data, user.client_key.as_deref())?;
    let key =
        key.ok_or_else(|| ApiError::config("the client certificate has no client-key", CHECK_KUBECONFIG))?;
    tls::identity(&chain, &key).map(Some)
}
