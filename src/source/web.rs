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
