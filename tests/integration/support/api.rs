//! The harness's own client, which shares no code with the plugin's.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde_json::Value;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{PATIENCE, items, text};

/// The identity of the harness and of the control plane's components. It is not audited.
pub const HARNESS: &str = "harness";

pub fn token(user: &str) -> String {
    format!("{user}-token")
}

#[derive(Clone)]
pub struct Api {
    pub agent: ureq::Agent,
    pub server: String,
    /// The resources of each API version, by its path.
    discovered: Arc<Mutex<HashMap<String, Value>>>,
}

impl Api {
    pub fn new(port: u16, authority_pem: &str) -> Self {
        let roots = RootCerts::new_with_certs(&[Certificate::from_pem(authority_pem.as_bytes()).unwrap()]);
        #[expect(deprecated, reason = "ring is the plugin's provider")]
        let provider = rustls::crypto::ring::default_provider().into();
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE))
            .tls_config(
                TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots).build(),
            );
        Self {
            agent: config.build().into(),
            server: format!("https://127.0.0.1:{port}"),
            discovered: Arc::default(),
        }
    }

    pub fn get(&self, path: &str) -> Result<Value, String> {
        self.send("GET", path, &Value::Null)
    }

    /// Sends JSON; a `PATCH` is a merge patch. An answer that is not JSON comes back as a string.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let failed = |cause: &dyn std::fmt::Display| format!("{method} {path}: {cause}");
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("Authorization", format!("Bearer {}", token(HARNESS)))
            .header("Content-Type", content_type)
            .body(if body.is_null() { String::new() } else { body.to_string() })
            .unwrap();
        let mut response = self.agent.run(request).map_err(|error| failed(&error))?;
        let answer = response.body_mut().read_to_string().map_err(|error| failed(&error))?;
        if !response.status().is_success() {
            return Err(failed(&answer));
        }
        Ok(serde_json::from_str(&answer).unwrap_or(Value::String(answer)))
    }

    /// The path of the collection that an object belongs to, by discovery.
    pub fn collection(&self, object: &Value) -> Result<String, String> {
        let root = match text(&object["apiVersion"]) {
            "v1" => "/api/v1".to_owned(),
            group => format!("/apis/{group}"),
        };
        let known = self.discovered.lock().unwrap().get(&root).cloned();
        let has_kind = |known: &Value| {
            items(&known["resources"]).iter().any(|resource| resource["kind"] == object["kind"])
        };
        let discovery = known.filter(has_kind).map_or_else(|| self.get(&root), Ok)?;
        self.discovered.lock().unwrap().insert(root.clone(), discovery.clone());
        let resource = items(&discovery["resources"])
            .iter()
            .find(|resource| resource["kind"] == object["kind"] && !text(&resource["name"]).contains('/'))
            .ok_or_else(|| format!("{root} does not serve {}", object["kind"]))?;
        let plural = text(&resource["name"]);
        if resource["namespaced"] == false {
            return Ok(format!("{root}/{plural}"));
        }
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        Ok(format!("{root}/namespaces/{namespace}/{plural}"))
    }

    pub fn path(&self, object: &Value) -> Result<String, String> {
        Ok(format!("{}/{}", self.collection(object)?, text(&object["metadata"]["name"])))
    }
}
