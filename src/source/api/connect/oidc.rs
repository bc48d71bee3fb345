//! The `oidc` auth provider: uses the ID token while it lasts, then refreshes and stores it.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode, Uri};
use jiff::Timestamp;
use kube::config::{AuthInfo, AuthProviderConfig, Cluster};
use serde_json::Value;
use tokio::runtime::Handle;

use super::credentials::{Credential, bearer};
use super::kubeconfig::{Entry, text};
use super::route::{Route, basic_auth};
use super::token_store::{ID_TOKEN, REFRESH_TOKEN, TokenStore};
use super::{Environment, Target};
use crate::source::api::transport::Limits;
use crate::source::api::{ApiError, ConnectionFlags};

/// A token that expires this soon might expire before the request arrives.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);
const LOG_IN: &str = "log in to the cluster again, or fetch a fresh kubeconfig";

pub(super) struct Oidc {
    settings: HashMap<String, String>,
    user: Entry,
    env: Environment,
    timeout: Duration,
}

impl Oidc {
    pub fn new(
        provider: &AuthProviderConfig,
        target: &Target,
        flags: &ConnectionFlags,
        env: &Environment,
    ) -> Result<Self, ApiError> {
        if provider.name != "oidc" {
            return Err(ApiError::config(
                format!("the auth-provider {:?} is not supported, as in kubectl since 1.26", provider.name),
                "use its credential plugin, such as gke-gcloud-auth-plugin or kubelogin",
            ));
        }
        Ok(Self {
            settings: provider.config.clone(),
            user: target.user_entry.clone(),
            env: env.clone(),
            timeout: Limits::new(flags.request_timeout).request,
        })
    }

    pub fn credential(&self, runtime: &Handle) -> Result<Credential, ApiError> {
        if let Some(token) = self.setting(ID_TOKEN).filter(|token| is_fresh(token)) {
            return credential(token);
        }
        // Completion may be cut short between spending the refresh token and storing the next.
        if self.env.is_completing || self.setting(REFRESH_TOKEN).is_none() {
            return Err(failure("the OIDC id-token has expired, and there is no refresh-token"));
        }
        let store = TokenStore::open(&self.user)?;
        // Another process may have refreshed in the meantime.
        let stored = store.settings()?;
        if let Some(token) = text(&stored[ID_TOKEN]).filter(|token| is_fresh(token)) {
            return credential(token);
        }
        store.check_writable()?;
        let answer = self.refresh(text(&stored[REFRESH_TOKEN]).unwrap_or_default(), runtime)?;
        let (id_token, refresh_token) = (text(&answer["id_token"]), text(&answer["refresh_token"]));
        store.save(id_token, refresh_token)?;
        credential(id_token.ok_or_else(|| failure("the identity provider returned no id_token"))?)
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    fn refresh(&self, refresh_token: &str, runtime: &Handle) -> Result<Value, ApiError> {
        let required =
            |name| self.setting(name).ok_or_else(|| failure(format!("the oidc auth-provider has no {name}")));
        let (issuer, id) = (required("idp-issuer-url")?.trim_end_matches('/'), required("client-id")?);
        let discovery = format!("{issuer}/.well-known/openid-configuration");
        let (status, provider) = self.ask(&discovery, Request::builder(), String::new(), runtime)?;
        let endpoint = text(&provider["token_endpoint"])
            .ok_or_else(|| failure(format!("the identity provider names no token_endpoint ({status})")))?;

        let post =
            || Request::builder().method("POST").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let form = |pairs: &[(&str, &str)]| {
            let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
            form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
        };
        let escape = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let secret = self.setting("client-secret").unwrap_or_default();
        let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        // Providers take the client's identity either in a header or in the form. Go tries both.
        let with_header = post().header(AUTHORIZATION, basic_auth(&escape(id), &escape(secret)));
        let (mut status, mut answer) = self.ask(endpoint, with_header, form(&grant), runtime)?;
        if !status.is_success() {
            let pairs = [grant, [("client_id", id), ("client_secret", secret)]].concat();
            (status, answer) = self.ask(endpoint, post(), form(&pairs), runtime)?;
        }
        if !status.is_success() {
            let why = text(&answer["error"]).unwrap_or(status.as_str());
            return Err(failure(format!("the identity provider refused to refresh the OIDC token: {why}")));
        }
        Ok(answer)
    }

    fn ask(
        &self,
        url: &str,
        request: http::request::Builder,
        body: String,
        runtime: &Handle,
    ) -> Result<(StatusCode, Value), ApiError> {
        let setting = |name| self.setting(name).map(str::to_owned);
        let provider = Cluster {
            server: Some(url.into()),
            certificate_authority: setting("idp-certificate-authority"),
            certificate_authority_data: setting("idp-certificate-authority-data"),
            ..Cluster::default()
        };
        let route = Route::new(&provider, &self.env)?;
        let unanswered = |why: &dyn Display| {
            let cause = format!("no answer from the identity provider at {}: {why}", route.describe());
            ApiError::credentials(cause, "check your network, and the idp- settings in the kubeconfig")
        };
        let mut origin = route.server.url.clone().into_parts();
        let path = origin.path_and_query.replace(http::uri::PathAndQuery::from_static("/"));
        let origin = Uri::from_parts(origin).map_err(|error| unanswered(&error))?;
        let request = request.uri(path.map(Uri::from).unwrap_or_default()).body(body.into_bytes().into());
        let request = request.map_err(|error| unanswered(&error))?;
        let exchange = async {
            let client = route.client(origin, &AuthInfo::default(), None)?;
            let answer = async {
                let (head, body) = client.send(request).await?.into_parts();
                Ok((head.status, serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default()))
            };
            let answer =
                tokio::time::timeout(self.timeout, answer).await.map_err(|_| unanswered(&"it timed out"))?;
            answer.map_err(|error: kube::Error| {
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                unanswered(&causes.last().unwrap_or(&error))
            })
        };
        runtime.block_on(exchange)
    }
}

fn failure(cause: impl Display) -> ApiError {
    ApiError::credentials(cause, LOG_IN)
}

fn credential(id_token: &str) -> Result<Credential, ApiError> {
    Ok(Credential { authorization: Some(bearer(id_token)?), identity: None, expires: expiry(id_token) })
}

fn is_fresh(id_token: &str) -> bool {
    expiry(id_token).is_some_and(|expires| expires > Timestamp::now())
}

fn expiry(id_token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let seconds = claims["exp"].as_f64().or_else(|| claims["exp"].as_str()?.parse().ok())?;
    let seconds = (seconds as i64).clamp(0, Timestamp::MAX.as_second());
    Some(Timestamp::from_second(seconds).ok()? - EXPIRY_MARGIN)
}
