//! What can go wrong on the way to the API server, and what to do about it.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use itertools::Itertools;

/// `Display` gives the cause in one line. No variant holds a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    #[error("no kubeconfig was found")]
    NoKubeconfig,
    /// A kubeconfig or a connection flag is wrong.
    #[error("{cause}")]
    Config { cause: String, hint: String },
    #[error("could not get credentials: {cause}")]
    Credentials { cause: String, hint: String },
    #[error("could not resolve the host name of the API server at {server}")]
    Dns { server: String },
    #[error("could not connect to the API server at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("TLS with the API server at {server} failed: {cause}")]
    Tls { server: String, cause: String },
    #[error("the connection to the API server at {server} broke: {cause}")]
    Interrupted { server: String, cause: String },
    #[error("the API server at {server} gave no complete answer within {after:?}")]
    Timeout { server: String, after: Duration },
    #[error("the API server rejected the credentials: they have expired or are not valid for this cluster")]
    Unauthorized,
    #[error("{message}")]
    Forbidden { message: String },
    /// The resource is not served, or the object does not exist.
    #[error("the API server does not have the requested resource")]
    NotFound,
    #[error("the list expired before its last page was read")]
    Expired,
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("could not decode the answer for {path}: {cause}")]
    Decode { path: String, cause: String },
    #[error("{path:?} is not a valid API path")]
    InvalidPath { path: String },
    #[error("Secrets are never requested from the cluster")]
    Secret,
    #[error("could not start the network threads: {cause}")]
    Runtime { cause: String },
}

impl ApiError {
    /// The next step, in one line.
    pub fn hint(&self) -> String {
        match self {
            Self::NoKubeconfig => "set KUBECONFIG or pass --kubeconfig",
            Self::Config { hint, .. } | Self::Credentials { hint, .. } => hint,
            Self::Dns { .. } => "check the context's server address, and your VPN or DNS settings",
            Self::Unreachable { .. } => {
                "check that the cluster is running, and that `kubectl config current-context` is the one you mean"
            }
            Self::Tls { .. } => {
                "fetch a fresh kubeconfig for this cluster, or check --certificate-authority and --tls-server-name"
            }
            Self::Interrupted { .. } => "check the network and any proxy on the way, then try again",
            Self::Timeout { .. } => "check your network or VPN, or allow more time with --request-timeout",
            Self::Unauthorized => "log in to the cluster again, or fetch a fresh kubeconfig",
            Self::Forbidden { .. } => {
                "ask a cluster administrator for access; `kubectl auth can-i --list` shows what you have"
            }
            Self::NotFound => "check the name; `kubectl api-resources` shows what this cluster serves",
            Self::Expired => "try again, from a faster connection if you can",
            Self::Status { code: 429, .. } => "the API server is overloaded: try again later",
            Self::Status { code: 500.., .. } => "check `kubectl get --raw '/readyz?verbose'`, then try again",
            Self::Status { .. } | Self::Decode { .. } => {
                "check the arguments, and that the server address is that of a Kubernetes API server"
            }
            Self::InvalidPath { .. } => "check the names given for characters that Kubernetes does not allow",
            Self::Secret => "use kubectl itself to work with Secrets",
            Self::Runtime { .. } => "check this process's limits on threads and open files",
        }
        .to_owned()
    }

    /// Whether any other request on this connection would fail in the same way.
    pub fn affects_every_request(&self) -> bool {
        matches!(
            self,
            Self::Credentials { .. }
                | Self::Dns { .. }
                | Self::Unreachable { .. }
                | Self::Tls { .. }
                | Self::Timeout { .. }
                | Self::Unauthorized
        )
    }

    /// Whether it says nothing about the request, which might succeed another time.
    pub(super) fn is_outage(&self) -> bool {
        self.affects_every_request()
            || matches!(
                self,
                Self::Interrupted { .. } | Self::Decode { .. } | Self::Status { code: 429 | 500.., .. }
            )
    }

    pub(super) fn config(cause: impl Display, hint: &str) -> Self {
        Self::Config { cause: one_line(cause), hint: one_line(hint) }
    }

    pub(super) fn credentials(cause: impl Display, hint: &str) -> Self {
        Self::Credentials { cause: one_line(cause), hint: one_line(hint) }
    }

    pub(super) fn decode(path: &str, cause: impl Display) -> Self {
        Self::Decode { path: one_line(path), cause: one_line(cause) }
    }

    pub(super) fn invalid_path(path: &str) -> Self {
        Self::InvalidPath { path: path.to_owned() }
    }

    /// Sorts a failure to exchange a request. hyper and rustls reveal its kind only in their messages.
    pub(super) fn from_transport(error: &kube::Error, server: &str) -> Self {
        let chain = || std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| error.source());
        let messages = chain().map(one_line).collect_vec();
        let says = |words: &[&str]| messages.iter().any(|text| words.iter().any(|word| text.contains(word)));
        let (server, cause) = (server.to_owned(), messages.last().cloned().unwrap_or_default());
        if says(&["dns error"]) {
            Self::Dns { server }
        } else if says(&["certificate", "corrupt message", "fatal alert", "peer is incompatible"]) {
            Self::Tls { server, cause }
        } else if says(&["(Connect)"]) && !says(&["reset", "handshake eof"]) {
            Self::Unreachable { server, cause }
        } else {
            Self::Interrupted { server, cause }
        }
    }
}

/// Flattens text from elsewhere, so that it can neither add lines nor steer a terminal.
pub(super) fn one_line(text: impl Display) -> String {
    text.to_string().split(|c: char| c.is_control() || c == ' ').filter(|word| !word.is_empty()).join(" ")
}
