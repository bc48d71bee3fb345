//! kubectl's connection flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use secrecy::SecretString;

use crate::model::parse_duration;

// Set on each flag: a heading on the struct would also capture the flags declared after it.
const HEADING: &str = "Connection";

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ConnectionFlags {
    /// Kubeconfig file to use instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,
    /// Kubeconfig context to use
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME")]
    pub context: Option<String>,
    /// Kubeconfig cluster to use
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Kubeconfig user to use
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME")]
    pub user: Option<String>,
    /// Namespace to use instead of the context's
    #[arg(short, long, global = true, help_heading = HEADING, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Address of the API server
    #[arg(short, long, global = true, help_heading = HEADING, value_name = "URL")]
    pub server: Option<String>,
    /// User or service account to impersonate
    #[arg(long = "as", global = true, help_heading = HEADING, value_name = "USER")]
    pub as_user: Option<String>,
    /// Group to impersonate; may be repeated
    #[arg(long, global = true, help_heading = HEADING, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// UID to impersonate
    #[arg(long, global = true, help_heading = HEADING, value_name = "UID")]
    pub as_uid: Option<String>,
    /// Extra attribute of the impersonated user; may be repeated
    #[arg(long, global = true, help_heading = HEADING, value_name = "KEY=VALUE", value_parser = parse_pair)]
    pub as_user_extra: Vec<(String, String)>,
    /// User name for basic authentication
    #[arg(long, global = true, hide = true)]
    pub username: Option<String>,
    /// Password for basic authentication
    #[arg(long, global = true, hide = true)]
    pub password: Option<SecretString>,
    /// Bearer token for the API server
    #[arg(long, global = true, help_heading = HEADING)]
    pub token: Option<SecretString>,
    /// Time allowed for one request and its retries, such as 30s or 2m; 0 means the default, 1m
    #[arg(long, global = true, help_heading = HEADING, value_name = "DURATION", value_parser = parse_timeout)]
    pub request_timeout: Option<Duration>,
    /// Certificate of the authority that signed the server's certificate
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    pub certificate_authority: Option<String>,
    /// Client certificate for TLS
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    pub client_certificate: Option<String>,
    /// Client key for TLS
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    pub client_key: Option<String>,
    /// Do not verify the server's certificate
    #[arg(long, global = true, help_heading = HEADING, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub insecure_skip_tls_verify: Option<bool>,
    /// Name to expect in the server's certificate
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// Do not ask for compressed responses
    #[arg(long, global = true, help_heading = HEADING, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub disable_compression: Option<bool>,
    /// kubectl's log level; from 6, each request is listed on standard error
    #[arg(short = 'v', long = "v", global = true, help_heading = HEADING, value_name = "LEVEL")]
    pub verbosity: Option<u32>,
    /// kubectl's preferences file, for its policy on credential plugins
    #[arg(long, global = true, hide = true, value_name = "FILE")]
    pub kuberc: Option<PathBuf>,
    /// Accepted because kubectl wrappers pass it; nothing is cached
    #[arg(long, global = true, hide = true)]
    pub cache_dir: Option<PathBuf>,
}

impl ConnectionFlags {
    /// The flags that say where to connect and as whom, by long name. Secrets are left out.
    pub fn repeatable(&self) -> Vec<(&'static str, String)> {
        let single = [
            ("kubeconfig", self.kubeconfig.as_ref().map(|file| file.display().to_string())),
            ("context", self.context.clone()),
            ("cluster", self.cluster.clone()),
            ("user", self.user.clone()),
            ("server", self.server.as_deref().map(crate::source::without_credentials)),
            ("certificate-authority", self.certificate_authority.clone()),
            ("client-certificate", self.client_certificate.clone()),
            ("client-key", self.client_key.clone()),
            ("insecure-skip-tls-verify", self.insecure_skip_tls_verify.map(|skip| skip.to_string())),
            ("tls-server-name", self.tls_server_name.clone()),
            ("as", self.as_user.clone()),
            ("as-uid", self.as_uid.clone()),
        ];
        let given = single.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let groups = self.as_group.iter().map(|group| ("as-group", group.clone()));
        let extra = self.as_user_extra.iter().map(|(key, value)| ("as-user-extra", format!("{key}={value}")));
        given.chain(groups).chain(extra).collect()
    }
}

fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    text.parse::<u32>().map(|seconds| Duration::from_secs(seconds.into())).or_else(|_| parse_duration(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_not_repeated() {
        let flags = ConnectionFlags {
            server: Some("https://me:secret@localhost:1".into()),
            token: Some("secret".into()),
            as_group: vec!["ops".into()],
            ..ConnectionFlags::default()
        };
        assert_eq!(
            flags.repeatable(),
            [("server", "https://localhost:1".into()), ("as-group", "ops".into())]
        );
    }
}
