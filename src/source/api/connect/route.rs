//! The way to one server: its address, its proxy and whom to trust for it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderName, HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector};
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::{AuthInfo, Cluster};
use kube::{Client, Config};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::ServerName;
use rustls::sign::CertifiedKey;
use tower::ServiceBuilder;

use super::{CHECK_KUBECONFIG, Environment, proxy, tls};
use crate::source::api::ApiError;

/// A URL, with the user name and password that were written in it kept apart.
#[derive(Clone)]
pub(super) struct Address {
    pub url: Uri,
    pub login: Option<(String, String)>,
}

impl Address {
    /// As in Go, an address without a scheme is plain HTTP.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(a, b)| (Some(a), b));
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        let address = Self {
            url: format!("{}://{host}{path}", scheme.to_lowercase()).parse().ok()?,
            login: login.map(|(name, password)| (decode(name), decode(password))),
        };
        // A port that is no number would be taken for the default one.
        let port = host.strip_prefix(address.url.host()?)?.trim_start_matches(':');
        (port.is_empty() || address.url.port().is_some()).then_some(address)
    }

    pub fn is_tls(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }

    /// An IPv6 address comes without its brackets.
    pub fn host(&self) -> &str {
        self.url.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        let is_local = |address: std::net::IpAddr| address.to_canonical().is_loopback();
        self.host() == "localhost" || self.host().parse().is_ok_and(is_local)
    }

    pub fn host_and_port(&self) -> &str {
        self.url.authority().map_or("", |authority| authority.as_str())
    }

    pub fn basic_auth(&self) -> Option<HeaderValue> {
        self.login.as_ref().map(|(name, password)| basic_auth(name, password))
    }
}

pub(super) fn basic_auth(name: &str, password: &str) -> HeaderValue {
    let value = format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}")));
    HeaderValue::try_from(value).expect("base64 is valid in a header")
}

/// kube's own headers refuse a name that is not ASCII.
fn impersonation(user: &AuthInfo) -> Result<Vec<(HeaderName, HeaderValue)>, ApiError> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let mut fields = Vec::from_iter(user.impersonate.iter().map(|name| ("user".to_owned(), name)));
    fields.extend(user.impersonate_uid.iter().map(|uid| ("uid".to_owned(), uid)));
    fields.extend(user.impersonate_groups.iter().flatten().map(|group| ("group".to_owned(), group)));
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        fields.extend(
            values.iter().map(|value| (format!("extra-{}", utf8_percent_encode(key, ESCAPED)), value)),
        );
    }
    let header = |(field, value): (String, &String)| {
        let name = HeaderName::try_from(format!("impersonate-{field}")).ok();
        name.zip(HeaderValue::from_bytes(value.as_bytes()).ok())
    };
    fields.into_iter().map(header).collect::<Option<_>>().ok_or_else(|| {
        ApiError::config("a name to impersonate contains a control character", "check the --as flags")
    })
}

pub(super) struct Route {
    pub server: Address,
    pub proxy: Option<Address>,
    server_name: Option<ServerName<'static>>,
    verifier: Arc<dyn ServerCertVerifier>,
}

impl Route {
    pub fn new(cluster: &Cluster, env: &Environment) -> Result<Self, ApiError> {
        let server = Address::parse(cluster.server.as_deref().unwrap_or_default());
        let server = server.filter(|server| matches!(server.url.scheme_str(), Some("http" | "https")));
        let server = server.ok_or_else(|| {
            ApiError::config("the server address is not a valid URL", "write it as https://HOST:PORT")
        })?;
        let proxy = proxy::choose(cluster.proxy_url.as_deref(), &server, env)?;
        let verifier = match (server.is_tls(), proxy.as_ref().is_some_and(Address::is_tls)) {
            (true, _) => tls::verifier(cluster)?,
            (false, true) => tls::verifier(&Cluster::default())?,
            (false, false) => tls::trusting_nobody(),
        };
        let server_name = cluster.tls_server_name.clone().filter(|_| server.is_tls());
        let server_name = server_name.map(ServerName::try_from).transpose().map_err(|_| {
            ApiError::config("tls-server-name is not a host name or an IP address", CHECK_KUBECONFIG)
        })?;
        Ok(Self { server, proxy, server_name, verifier })
    }

    /// For messages.
    pub fn describe(&self) -> String {
        let through =
            self.proxy.as_ref().map(|proxy| format!(" (through the proxy {})", proxy.host_and_port()));
        format!("{}{}", self.server.host_and_port(), through.unwrap_or_default())
    }

    /// A client with connections of its own, for paths below `base`. Of `user`, only the impersonation
    /// is used. Must be called inside the runtime.
    pub fn client(
        &self,
        base: Uri,
        user: &AuthInfo,
        identity: Option<Arc<CertifiedKey>>,
    ) -> Result<Client, ApiError> {
        let mut config = Config::new(base);
        config.headers = impersonation(user)?;
        let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
        config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
        let forwarder = self.proxy.as_ref().filter(|proxy| proxy::forwards(proxy, &self.server));
        config
            .headers
            .extend(forwarder.and_then(Address::basic_auth).map(|login| (PROXY_AUTHORIZATION, login)));
        let headers =
            config.extra_headers_layer().map_err(|error| ApiError::config(error, CHECK_KUBECONFIG))?;

        let tls = Arc::new(tls::client_config(self.verifier.clone(), identity));
        // As in Go, an https:// proxy is held to the server's TLS settings.
        let dialer = proxy::dialer(self.proxy.as_ref(), &self.server, |tcp| self.secure(tcp, &tls));
        let http = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build::<_, Body>(self.secure(dialer, &tls));
        let service = ServiceBuilder::new().layer(config.base_uri_layer()).layer(headers).service(http);
        Ok(Client::new(service, config.default_namespace))
    }

    fn secure<C>(&self, connector: C, tls: &Arc<rustls::ClientConfig>) -> HttpsConnector<C> {
        match self.server_name.clone() {
            Some(name) => HttpsConnector::new(
                connector,
                tls.clone(),
                false,
                Arc::new(FixedServerNameResolver::new(name)),
            ),
            None => HttpsConnector::from((connector, tls.clone())),
        }
    }
}
