//! Picks the cluster, user and namespace from the kubeconfig, the flags and the pod, by kubectl's rules.

use std::fs;
use std::path::is_separator;

use itertools::Itertools;
use kube::config::{AuthInfo, Cluster};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::kubeconfig::{Entry, text};
use super::{CHECK_KUBECONFIG, Environment, Kubeconfig};
use crate::error::warn;
use crate::source::api::{ApiError, ConnectionFlags};

const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// Where to connect, and as whom.
pub struct Target {
    pub context: Option<String>,
    pub namespace: String,
    pub cluster: Cluster,
    pub user: AuthInfo,
    /// Where the user is defined, for storing its refreshed tokens.
    pub(super) user_entry: Entry,
    /// What the cluster has to tell a credential plugin.
    pub(super) exec_extension: Value,
}

impl Target {
    pub fn choose(flags: &ConnectionFlags, env: &Environment) -> Result<Self, ApiError> {
        let kubeconfig = Kubeconfig::load(flags, env)?;
        let name = given(&flags.context).or(given(&kubeconfig.current_context));
        let context = kubeconfig.find("context", name, None)?.fields;
        let cluster_entry = kubeconfig.find("cluster", given(&flags.cluster), text(&context["cluster"]))?;
        let user_entry = kubeconfig.find("user", given(&flags.user), text(&context["user"]))?;
        let (mut cluster, mut user): (Cluster, AuthInfo) = (cluster_entry.decode()?, user_entry.decode()?);
        cluster_entry.resolve(&mut cluster.certificate_authority);
        let plugin = user.exec.as_mut().map(|exec| &mut exec.command);
        let plugin =
            plugin.filter(|command| command.as_ref().is_some_and(|name| name.contains(is_separator)));
        let paths = [&mut user.client_certificate, &mut user.client_key, &mut user.token_file];
        paths.into_iter().chain(plugin).for_each(|path| user_entry.resolve(path));

        let pod = Pod::of(env);
        let mut context_name = name.map(str::to_owned);
        if cluster.server.is_none() && given(&flags.server).is_none() {
            if let Some(pod) = &pod {
                if let (Err(error), false) = (kubeconfig.require_a_file(), env.is_completing) {
                    warn(&format!("{error}; using this pod's service account"));
                }
                (context_name, cluster) = (None, pod.cluster.clone());
                let token_file = pod.token_file.clone().filter(|_| flags.token.is_none());
                user = AuthInfo { token_file, ..AuthInfo::default() };
            } else {
                let server = env.var("KUBERNETES_MASTER").ok_or_else(|| no_server(&kubeconfig, name, flags));
                cluster.server = Some(server?.into());
            }
        }
        override_cluster(&mut cluster, flags);
        override_user(&mut user, flags);
        check_for_conflicts(&cluster, &user)?;

        let pod_namespace = pod.as_ref().and_then(|pod| given(&pod.namespace));
        let namespace =
            given(&flags.namespace).or(text(&context["namespace"])).or(pod_namespace).unwrap_or("default");
        if !namespace.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-') {
            return Err(ApiError::config(
                format!("{namespace:?} is not a valid namespace name"),
                "a namespace name has only lower-case letters, digits and hyphens",
            ));
        }
        let mut extensions = cluster_entry.fields["extensions"].as_array().into_iter().flatten();
        let exec_extension = extensions.find(|extension| extension["name"] == EXEC_EXTENSION);
        let exec_extension = exec_extension.map(|found| found["extension"].clone()).unwrap_or_default();
        let namespace = namespace.to_owned();
        Ok(Self { context: context_name, namespace, cluster, user, user_entry, exec_extension })
    }
}

/// kubectl treats an empty value as no value.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

fn no_server(kubeconfig: &Kubeconfig, context: Option<&str>, flags: &ConnectionFlags) -> ApiError {
    let is_empty = kubeconfig.names("cluster").chain(kubeconfig.names("context")).next().is_none();
    match context {
        Some(name) => ApiError::config(format!("context {name:?} names no server"), CHECK_KUBECONFIG),
        None if is_empty && flags.kubeconfig.is_none() => {
            kubeconfig.require_a_file().err().unwrap_or(ApiError::NoKubeconfig)
        }
        None => ApiError::config(
            "the kubeconfig has no current context",
            "pass --context, or choose one with `kubectl config use-context`",
        ),
    }
}

/// What Kubernetes gives a process that runs in a pod.
struct Pod {
    cluster: Cluster,
    token_file: Option<String>,
    namespace: Option<String>,
}

impl Pod {
    fn of(env: &Environment) -> Option<Self> {
        let (host, port) = env.var("KUBERNETES_SERVICE_HOST").zip(env.var("KUBERNETES_SERVICE_PORT"))?;
        let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
        let file = |name| {
            let path = env.service_account.join(name);
            path.is_file().then(|| path.display().to_string())
        };
        let mounted = || Some(fs::read_to_string(file("namespace")?).ok()?.trim().to_owned());
        Some(Self {
            token_file: Some(file("token")?),
            cluster: Cluster {
                server: Some(format!("https://{host}:{port}")),
                certificate_authority: file("ca.crt"),
                ..Cluster::default()
            },
            namespace: env.var("POD_NAMESPACE").map(str::to_owned).or_else(mounted),
        })
    }
}

/// Sets the field if the flag has a value, and says whether it has.
fn set(field: &mut Option<String>, flag: &Option<String>) -> bool {
    given(flag).map(|value| *field = Some(value.into())).is_some()
}

fn override_cluster(cluster: &mut Cluster, flags: &ConnectionFlags) {
    if set(&mut cluster.server, &flags.server) {
        // The kubeconfig's `tls-server-name` applies only to the kubeconfig's server address.
        cluster.tls_server_name = None;
    }
    set(&mut cluster.tls_server_name, &flags.tls_server_name);
    let authority = given(&flags.certificate_authority);
    if authority.is_some() || flags.insecure_skip_tls_verify == Some(true) {
        cluster.certificate_authority = authority.map(Into::into);
        (cluster.certificate_authority_data, cluster.insecure_skip_tls_verify) = (None, None);
    }
    cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
    cluster.disable_compression = flags.disable_compression.or(cluster.disable_compression);
}

fn override_user(user: &mut AuthInfo, flags: &ConnectionFlags) {
    if set(&mut user.client_certificate, &flags.client_certificate) {
        user.client_certificate_data = None;
    }
    if set(&mut user.client_key, &flags.client_key) {
        user.client_key_data = None;
    }
    set(&mut user.username, &flags.username);
    if flags.token.as_ref().is_some_and(|token| !token.expose_secret().is_empty()) {
        user.token_file = None;
    }
    for (field, flag) in [(&mut user.token, &flags.token), (&mut user.password, &flags.password)] {
        *field = flag.clone().filter(|secret| !secret.expose_secret().is_empty()).or(field.take());
    }
    set(&mut user.impersonate, &flags.as_user);
    set(&mut user.impersonate_uid, &flags.as_uid);
    if !flags.as_group.is_empty() {
        user.impersonate_groups = Some(flags.as_group.clone());
    }
    let extra = flags.as_user_extra.iter().cloned().into_group_map();
    user.impersonate_user_extra.get_or_insert_default().extend(extra);
}

/// kubectl refuses these too, rather than guess whom to trust or who to be.
fn check_for_conflicts(cluster: &Cluster, user: &AuthInfo) -> Result<(), ApiError> {
    let (authority, authority_data) =
        (cluster.certificate_authority.is_some(), cluster.certificate_authority_data.is_some());
    let (certificate, certificate_data) =
        (user.client_certificate.is_some(), user.client_certificate_data.is_some());
    let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
    let has_token = user.token.is_some() || user.token_file.is_some();
    let has_two_keys = user.client_key.is_some() && user.client_key_data.is_some();
    let conflicts = [
        (authority && authority_data, "certificate-authority and certificate-authority-data"),
        (is_insecure && (authority || authority_data), "certificate-authority and insecure-skip-tls-verify"),
        (certificate && certificate_data, "client-certificate and client-certificate-data"),
        (has_two_keys && (certificate || certificate_data), "client-key and client-key-data"),
        (has_token && user.username.is_some(), "a token and a username"),
        (user.exec.is_some() && user.auth_provider.is_some(), "exec and auth-provider"),
    ];
    if let Some((_, pair)) = conflicts.iter().find(|(conflicts, _)| *conflicts) {
        let hint = "give only one of them, in the kubeconfig and the flags together";
        return Err(ApiError::config(format!("{pair} contradict each other"), hint));
    }
    let has_details = user.impersonate_uid.is_some()
        || user.impersonate_groups.iter().flatten().next().is_some()
        || user.impersonate_user_extra.iter().flatten().next().is_some();
    if has_details && user.impersonate.is_none() {
        let cause = "--as-group, --as-uid and --as-user-extra need a user to impersonate";
        return Err(ApiError::config(cause, "add --as USER"));
    }
    Ok(())
}
