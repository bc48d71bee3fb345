//! Plain downloads, of schemas and of what a repository names.

use std::{sync::Arc, time::Duration};

use ureq::{
    Agent,
    tls::{RootCerts, TlsConfig},
};
use url::{Host, Url};

pub fn agent(timeout: Duration, insecure: bool) -> Agent {
    #[expect(deprecated, reason = "the alternative, aws-lc, is a large C library to build")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(RootCerts::PlatformVerifier)
        .disable_verification(insecure);
    Agent::config_builder().timeout_global(Some(timeout)).tls_config(tls.build()).build().into()
}

/// Like kubectl, these never go through a proxy.
pub fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}

/// Without a password or a query, which may hold a token. The text need not be a valid URL, nor have a scheme.
pub fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    // A password may hold any character, but an @ with no colon before it belongs to the path, as in `pkg@1`.
    let rest = match rest.rsplit_once('@') {
        Some((login, host)) if login.contains(':') || !login.contains(['/', '?']) => host,
        _ => rest,
    };
    format!("{scheme}{}", rest.split('?').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_password_or_query_is_shown() {
        for (url, shown) in [
            ("https://me:pw@example.com/a?token=t", "https://example.com/a"),
            ("https://me:p/w@example.com/a", "https://example.com/a"),
            ("https://me:p?w@example.com/a", "https://example.com/a"),
            ("https://token@example.com/a", "https://example.com/a"),
            ("me:pw@example.com", "example.com"),
            ("https://example.com/schemas@1/a", "https://example.com/schemas@1/a"),
        ] {
            assert_eq!(without_credentials(url), shown);
        }
    }
}
