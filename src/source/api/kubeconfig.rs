//! Turns kubeconfig files, flags and the environment into one client configuration, by kubectl's rules.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use itertools::Itertools;
use kube::Config;
use kube::config::{
    AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError, NamedAuthInfo, NamedCluster, NamedContext,
};
use secrecy::ExposeSecret;

use super::{ApiError, ConnectionFlags};

const CHECK_KUBECONFIG: &str = "check the kubeconfig with `kubectl config view --minify`";

/// What is taken from the process, gathered so that tests can supply their own.
#[derive(Default)]
pub(super) struct Environment {
    pub kubeconfig: Option<OsString>,
    pub home: Option<PathBuf>,
    pub pod: Option<PodEnvironment>,
}

/// What Kubernetes gives a process that runs in a pod.
pub(super) struct PodEnvironment {
    pub host: String,
    pub port: String,
    pub service_account: PathBuf,
}

impl Environment {
    pub fn of_process() -> Self {
        let var = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let pod = var("KUBERNETES_SERVICE_HOST").zip(var("KUBERNETES_SERVICE_PORT")).map(|(host, port)| {
            PodEnvironment {
                host,
                port,
                service_account: "/var/run/secrets/kubernetes.io/serviceaccount".into(),
            }
        });
        Self { kubeconfig: env::var_os("KUBECONFIG"), home: env::home_dir(), pod }
    }
}

/// The kubeconfig entries that one connection uses.
struct Selection {
    context: Option<String>,
    cluster: Cluster,
    user: AuthInfo,
    namespace: Option<String>,
}

/// Returns the context's name and the configuration.
pub(super) fn resolve(
    flags: &ConnectionFlags,
    env: &Environment,
) -> Result<(Option<String>, Config), ApiError> {
    let kubeconfig = load(flags, env)?;
    let mut selection = select(&kubeconfig, flags)?;
    if selection.cluster.server.is_none() && given(&flags.server).is_none() {
        if flags.kubeconfig.is_some() || !kubeconfig.clusters.is_empty() || !kubeconfig.contexts.is_empty() {
            return Err(match selection.context {
                Some(name) => ApiError::config(format!("context {name:?} names no server"), CHECK_KUBECONFIG),
                None => ApiError::config(
                    "the kubeconfig has no current context",
                    "pass --context, or choose one with `kubectl config use-context`",
                ),
            });
        }
        selection = env.pod.as_ref().and_then(in_cluster).ok_or(ApiError::NoKubeconfig)?;
    }
    override_cluster(&mut selection.cluster, flags)?;
    override_user(&mut selection.user, flags)?;
    let namespace = given(&flags.namespace).or(given(&selection.namespace)).unwrap_or("default");
    if !namespace.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-') {
        return Err(ApiError::config(
            format!("{namespace:?} is not a valid namespace name"),
            "a namespace name has only lower-case letters, digits and hyphens",
        ));
    }
    Ok((selection.context, configure(selection.cluster, selection.user, namespace)?))
}

/// kubectl treats an empty value as no value.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

pub(super) fn load(flags: &ConnectionFlags, env: &Environment) -> Result<Kubeconfig, ApiError> {
    let paths = match (&flags.kubeconfig, env.kubeconfig.as_ref().filter(|list| !list.is_empty())) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => env::split_paths(list).collect(),
        (None, None) => env.home.iter().map(|home| home.join(".kube").join("config")).collect(),
    };
    let mut merged = Kubeconfig::default();
    for path in paths {
        let mut next = match Kubeconfig::read_from(&path) {
            Err(KubeconfigError::ReadConfig(error, _))
                if error.kind() == ErrorKind::NotFound && flags.kubeconfig.is_none() =>
            {
                continue;
            }
            result => result.map_err(|error| unreadable(&path, error))?,
        };
        next.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(next).map_err(|error| unreadable(&path, error))?;
    }
    Ok(merged)
}

fn unreadable(path: &Path, error: KubeconfigError) -> ApiError {
    let cause = match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // The parser's message quotes the lines around the mistake, which may hold a token.
        KubeconfigError::Parse(error) => match error.location() {
            Some(location) => format!("it is not valid at line {}", location.line()),
            None => "it is not a valid kubeconfig".into(),
        },
        other => other.to_string(),
    };
    ApiError::config(
        format!("could not read the kubeconfig {}: {cause}", path.display()),
        "correct the file, or name another with --kubeconfig or KUBECONFIG",
    )
}

fn select(kubeconfig: &Kubeconfig, flags: &ConnectionFlags) -> Result<Selection, ApiError> {
    let contexts = kubeconfig.contexts.iter().map(|entry| (entry.name.as_str(), &entry.context));
    let clusters = kubeconfig.clusters.iter().map(|entry| (entry.name.as_str(), &entry.cluster));
    let users = kubeconfig.auth_infos.iter().map(|entry| (entry.name.as_str(), &entry.auth_info));

    let name = given(&flags.context).or(given(&kubeconfig.current_context));
    let context = find("context", name, contexts)?;
    // Only a name given in a flag has to exist: a context may leave its cluster or user to other flags.
    let cluster = match given(&flags.cluster) {
        None => find("cluster", Some(&context.cluster), clusters).unwrap_or_default(),
        name => find("cluster", name, clusters)?,
    };
    let user = match given(&flags.user) {
        None => find("user", given(&context.user), users).unwrap_or_default(),
        name => find("user", name, users)?,
    };
    Ok(Selection { context: name.map(str::to_owned), cluster, user, namespace: context.namespace })
}

fn find<'a, T: Clone + Default + 'a>(
    kind: &str,
    name: Option<&str>,
    entries: impl Iterator<Item = (&'a str, &'a Option<T>)> + Clone,
) -> Result<T, ApiError> {
    let Some(name) = name else { return Ok(T::default()) };
    if let Some((_, entry)) = entries.clone().find(|(candidate, _)| *candidate == name) {
        return Ok(entry.clone().unwrap_or_default());
    }
    let nearest =
        entries.map(|(known, _)| known).k_smallest_by_key(3, |known| strsim::levenshtein(known, name));
    let hint = match nearest.format(", ").to_string() {
        names if names.is_empty() => format!("no {kind} is defined: set KUBECONFIG or pass --kubeconfig"),
        names => format!("the nearest are {names}; `kubectl config get-{kind}s` shows them all"),
    };
    Err(ApiError::config(format!("the kubeconfig has no {kind} named {name:?}"), &hint))
}

fn in_cluster(pod: &PodEnvironment) -> Option<Selection> {
    let file = |name| Some(pod.service_account.join(name)).filter(|path| path.is_file());
    let host = if pod.host.contains(':') { format!("[{}]", pod.host) } else { pod.host.clone() };
    Some(Selection {
        context: None,
        cluster: Cluster {
            server: Some(format!("https://{host}:{}", pod.port)),
            certificate_authority: file("ca.crt").map(|path| path.display().to_string()),
            ..Cluster::default()
        },
        user: AuthInfo { token_file: Some(file("token")?.display().to_string()), ..AuthInfo::default() },
        namespace: file("namespace").and_then(|path| Some(fs::read_to_string(path).ok()?.trim().to_owned())),
    })
}

fn override_cluster(cluster: &mut Cluster, flags: &ConnectionFlags) -> Result<(), ApiError> {
    if let Some(server) = given(&flags.server) {
        cluster.server = Some(server.to_owned());
        // The kubeconfig's name belongs to the kubeconfig's address.
        cluster.tls_server_name = None;
    }
    if let Some(name) = given(&flags.tls_server_name) {
        cluster.tls_server_name = Some(name.to_owned());
    }
    if let Some(path) = given(&flags.certificate_authority) {
        if flags.insecure_skip_tls_verify == Some(true) {
            return Err(ApiError::config(
                "--certificate-authority contradicts --insecure-skip-tls-verify",
                "pass only one of them",
            ));
        }
        cluster.certificate_authority = Some(path.to_owned());
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = None;
    }
    if flags.insecure_skip_tls_verify == Some(true) {
        cluster.certificate_authority = None;
        cluster.certificate_authority_data = None;
    }
    cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
    cluster.disable_compression = flags.disable_compression.or(cluster.disable_compression);
    Ok(())
}

fn override_user(user: &mut AuthInfo, flags: &ConnectionFlags) -> Result<(), ApiError> {
    if let Some(path) = given(&flags.client_certificate) {
        (user.client_certificate, user.client_certificate_data) = (Some(path.to_owned()), None);
    }
    if let Some(path) = given(&flags.client_key) {
        (user.client_key, user.client_key_data) = (Some(path.to_owned()), None);
    }
    if let Some(name) = given(&flags.as_user) {
        user.impersonate = Some(name.to_owned());
    }
    if let Some(uid) = given(&flags.as_uid) {
        user.impersonate_uid = Some(uid.to_owned());
    }
    if !flags.as_group.is_empty() {
        user.impersonate_groups = Some(flags.as_group.clone());
    }
    if user.impersonate.is_none() && (given(&flags.as_uid).is_some() || !flags.as_group.is_empty()) {
        return Err(ApiError::config("--as-group and --as-uid need a user to impersonate", "add --as USER"));
    }

    // The library neither trims a token nor survives one that cannot go into a header.
    let from_flag = flags.token.as_ref().map(ExposeSecret::expose_secret).filter(|token| !token.is_empty());
    let token = match (from_flag, user.token_file.take().filter(|path| !path.is_empty())) {
        (Some(token), _) => token.to_owned(),
        (None, Some(path)) => fs::read_to_string(&path).map_err(|error| {
            ApiError::config(format!("could not read the token file {path}: {error}"), CHECK_KUBECONFIG)
        })?,
        (None, None) => user.token.as_ref().map(|token| token.expose_secret().to_owned()).unwrap_or_default(),
    };
    if token.trim().contains(char::is_control) {
        return Err(ApiError::config(
            "the token contains a line break or control character",
            "copy it again",
        ));
    }
    user.token = Some(token.trim()).filter(|token| !token.is_empty()).map(Into::into);
    if user.token.is_some() {
        (user.auth_provider, user.exec, user.password) = (None, None, None);
    }
    Ok(())
}

fn configure(mut cluster: Cluster, mut user: AuthInfo, namespace: &str) -> Result<Config, ApiError> {
    let mut server = cluster.server.take().unwrap_or_default();
    if !server.contains("://") {
        let has_tls_settings = cluster.insecure_skip_tls_verify == Some(true)
            || cluster.certificate_authority.is_some()
            || cluster.certificate_authority_data.is_some()
            || user.client_certificate.is_some()
            || user.client_certificate_data.is_some();
        server.insert_str(0, if has_tls_settings { "https://" } else { "http://" });
    }
    let url =
        server.parse::<http::Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let url = url.ok_or_else(|| {
        ApiError::config("the server address is not a valid URL", "write it as https://HOST:PORT")
    })?;
    cluster.server = Some(server);

    let plain_text = url.scheme_str() == Some("http");
    if plain_text {
        // Like kubectl, never send credentials unencrypted.
        user = AuthInfo {
            impersonate: user.impersonate,
            impersonate_uid: user.impersonate_uid,
            impersonate_groups: user.impersonate_groups,
            impersonate_user_extra: user.impersonate_user_extra,
            ..AuthInfo::default()
        };
    }
    let own_proxy = given(&cluster.proxy_url).and_then(|proxy| proxy.parse().ok());
    let mut config = Config::try_from(only(cluster, user, namespace))
        .map_err(|error| ApiError::config(error, CHECK_KUBECONFIG))?;

    // NO_PROXY does not apply to the kubeconfig's own proxy, nor HTTPS_PROXY to loopback or plain HTTP.
    let loopback = is_loopback(&url);
    config.proxy_url = own_proxy.or(config.proxy_url.filter(|_| !loopback && !plain_text));
    config.disable_compression |= loopback && config.proxy_url.is_none();
    Ok(config)
}

/// A kubeconfig that holds one cluster and one user, for the library to load.
fn only(cluster: Cluster, user: AuthInfo, namespace: &str) -> Kubeconfig {
    let name = || "selected".to_owned();
    let context = Context {
        cluster: name(),
        user: Some(name()),
        namespace: Some(namespace.into()),
        ..Context::default()
    };
    Kubeconfig {
        clusters: vec![NamedCluster { name: name(), cluster: Some(cluster), ..Default::default() }],
        auth_infos: vec![NamedAuthInfo { name: name(), auth_info: Some(user), ..Default::default() }],
        contexts: vec![NamedContext { name: name(), context: Some(context), ..Default::default() }],
        current_context: Some(name()),
        ..Kubeconfig::default()
    }
}

fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
