//! Reaches the same server as kubectl, as the same user.
//!
//! kube supplies the kubeconfig's types, the client and its layers. Its own loading, credentials,
//! TLS and proxies differ from kubectl's, so they are replaced here.

mod credentials;
mod exec;
mod kubeconfig;
mod kuberc;
mod oidc;
mod proxy;
mod route;
mod target;
mod tls;
mod token_store;

pub(super) use credentials::{Credentials, Session};
pub(super) use kubeconfig::Kubeconfig;
pub(super) use target::Target;
pub(super) use tls::explain_tls_failure;

use std::collections::HashMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

const CHECK_KUBECONFIG: &str = "check the kubeconfig with `kubectl config view --minify`";

const VARIABLES: &str = "KUBECONFIG KUBERNETES_MASTER KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT \
    POD_NAMESPACE KUBERC KUBECTL_KUBERC PATH HTTPS_PROXY https_proxy HTTP_PROXY http_proxy NO_PROXY no_proxy";

/// Values from the process environment. Tests supply their own.
#[derive(Clone, Default)]
pub(super) struct Environment {
    pub variables: HashMap<&'static str, OsString>,
    pub home: Option<PathBuf>,
    /// Where a pod's token, authority and namespace are mounted.
    pub service_account: PathBuf,
    /// The run answers a press of Tab: it may not use the terminal, and may end at any moment.
    pub is_completing: bool,
}

impl Environment {
    pub fn of_process() -> Self {
        Self {
            variables: VARIABLES.split(' ').filter_map(|name| Some((name, env::var_os(name)?))).collect(),
            home: env::home_dir(),
            service_account: "/var/run/secrets/kubernetes.io/serviceaccount".into(),
            is_completing: false,
        }
    }

    /// kubectl treats an empty value as no value.
    fn os_var(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(name).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    fn var(&self, name: &str) -> Option<&str> {
        self.os_var(name)?.to_str()
    }

    fn in_kube_folder(&self, name: &str) -> Option<PathBuf> {
        self.home.as_ref().map(|home| home.join(".kube").join(name))
    }
}
