//! Certificates and keys: accepts what Go accepts, as far as rustls can, and never more.

use std::fs;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::Cluster;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::CHECK_KUBECONFIG;
use crate::source::api::ApiError;

const USE_KUBECTL_PROXY: &str = "run `kubectl proxy` and pass --server http://127.0.0.1:8001 --reads-only";

#[expect(deprecated, reason = "the alternative, aws-lc, is a large C library to build")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| crypto::ring::default_provider().into());

/// The contents of a field that is given either as base64 or as a file.
pub(super) fn load(field: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>, ApiError> {
    let loaded = match (data, file) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data.replace(['\r', '\n'], ""))
            .map_err(|_| format!("{field}-data is not valid base64")),
        (None, Some(file)) => {
            fs::read(file).map_err(|error| format!("could not read the {field} {file}: {error}"))
        }
        (None, None) => return Ok(None),
    };
    loaded.map(Some).map_err(|cause| ApiError::config(cause, CHECK_KUBECONFIG))
}

pub(super) fn authority(cluster: &Cluster) -> Result<Option<Vec<u8>>, ApiError> {
    let (data, file) = (&cluster.certificate_authority_data, &cluster.certificate_authority);
    load("certificate-authority", data.as_deref(), file.as_deref())
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// A client's certificate chain and key, from PEM that may hold other blocks too.
pub(super) fn identity(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>, ApiError> {
    let invalid = |cause| ApiError::config(cause, "fetch a fresh kubeconfig for this cluster");
    let chain = certificates(chain);
    // rustls reads an X.509 v1 certificate only as a trust anchor.
    let mut leaf = RootCertStore::empty();
    leaf.add_parsable_certificates(chain.first().cloned());
    let leaf = leaf.roots.pop().ok_or_else(|| invalid("the client certificate is not a PEM certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| invalid("the client key is not an unencrypted PEM key"))?;
    // Go goes by the contents, whatever the block is called.
    let der = || key.secret_der().to_vec();
    let forms = [
        PrivateKeyDer::Pkcs8(der().into()),
        PrivateKeyDer::Pkcs1(der().into()),
        PrivateKeyDer::Sec1(der().into()),
    ];
    let key = forms.into_iter().find_map(|form| PROVIDER.key_provider.load_private_key(form).ok());
    let key = key.ok_or_else(|| {
        ApiError::config(
            "the TLS library cannot use the client key: it takes RSA of 2048 to 4096 bits, P-256, P-384 and Ed25519",
            &format!("get a certificate for such a key, or {USE_KUBECTL_PROXY}"),
        )
    })?;
    if key.public_key().is_some_and(|public| !public.ends_with(&leaf.subject_public_key_info)) {
        return Err(invalid("the client key does not belong to the client certificate"));
    }
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

pub(super) fn client_config(
    verifier: Arc<dyn ServerCertVerifier>,
    identity: Option<Arc<CertifiedKey>>,
) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    }
}

pub(super) fn verifier(cluster: &Cluster) -> Result<Arc<dyn ServerCertVerifier>, ApiError> {
    if cluster.insecure_skip_tls_verify == Some(true) {
        return Ok(Arc::new(Trust::Anybody));
    }
    let Some(pem) = authority(cluster)? else {
        return match rustls_platform_verifier::Verifier::new(PROVIDER.clone()) {
            Ok(system) => Ok(Arc::new(system)),
            Err(error) => Err(ApiError::config(
                format!("could not load the system's certificate authorities: {error}"),
                "install them, or pass --certificate-authority",
            )),
        };
    };
    let (listed, mut roots) = (certificates(&pem), RootCertStore::empty());
    if listed.is_empty() {
        return Err(ApiError::config("the certificate-authority holds no PEM certificate", CHECK_KUBECONFIG));
    }
    roots.add_parsable_certificates(listed.iter().filter(|listed| may_issue(listed)).cloned());
    Ok(Arc::new(Trust::Authorities { roots, listed }))
}

/// rustls lets any listed certificate vouch for a server. Go wants an authority that is in date.
fn may_issue(certificate: &CertificateDer) -> bool {
    // X.509 v1 has no way to say that it is an authority, and Go takes it for one.
    let parsed = match ParsedCertificate::try_from(certificate) {
        Ok(parsed) => parsed,
        Err(error) => return format!("{error:?}").contains("UnsupportedCertVersion"),
    };
    // rustls tells these facts only about a server's certificate: first its dates, then its role.
    let nobody = RootCertStore::empty();
    let as_server = verify_server_cert_signed_by_trust_anchor(&parsed, &nobody, &[], UnixTime::now(), &[]);
    as_server.is_err_and(|error| is_an_authority(&error)) && check_purpose(certificate).is_ok()
}

/// For a connection without TLS, which should not need the system's authorities.
pub(super) fn trusting_nobody() -> Arc<dyn ServerCertVerifier> {
    Arc::new(Trust::Authorities { roots: RootCertStore::empty(), listed: Vec::new() })
}

#[derive(Debug)]
enum Trust {
    /// Only with insecure-skip-tls-verify.
    Anybody,
    Authorities {
        roots: RootCertStore,
        listed: Vec<CertificateDer<'static>>,
    },
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Self::Authorities { roots, listed } = self {
            let parsed = ParsedCertificate::try_from(leaf)?;
            let algorithms = PROVIDER.signature_verification_algorithms.all;
            match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms) {
                // A certificate that is itself listed needs no issuer. Its dates have been checked by now.
                Err(error) if listed.contains(leaf) && is_about_the_issuer(&error) => check_purpose(leaf)?,
                result => result?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Anybody => Ok(HandshakeSignatureValid::assertion()),
            _ => crypto::verify_tls12_signature(
                message,
                leaf,
                signed,
                &PROVIDER.signature_verification_algorithms,
            ),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Anybody => Ok(HandshakeSignatureValid::assertion()),
            _ => crypto::verify_tls13_signature(
                message,
                leaf,
                signed,
                &PROVIDER.signature_verification_algorithms,
            ),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

/// rustls has no variant for this refusal.
fn is_an_authority(error: &Error) -> bool {
    format!("{error:?}").contains("CaUsedAsEndEntity")
}

fn is_about_the_issuer(error: &Error) -> bool {
    use CertificateError::{UnknownIssuer, UnsupportedSignatureAlgorithmContext};
    is_an_authority(error)
        || matches!(
            error,
            Error::InvalidCertificate(UnknownIssuer | UnsupportedSignatureAlgorithmContext { .. })
        )
}

/// rustls stops short of an authority's extended key usage. These bytes are the user's own, so a
/// search for the encoded identifiers is enough.
fn check_purpose(certificate: &[u8]) -> Result<(), Error> {
    const EXTENDED_KEY_USAGE: &[u8] = b"\x06\x03\x55\x1d\x25";
    const ANY_USAGE: &[u8] = b"\x06\x04\x55\x1d\x25\x00";
    const SERVER_AUTH: &[u8] = b"\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01";
    let has = |identifier: &[u8]| certificate.windows(identifier.len()).any(|bytes| bytes == identifier);
    if has(EXTENDED_KEY_USAGE) && !has(SERVER_AUTH) && !has(ANY_USAGE) {
        return Err(CertificateError::InvalidPurpose.into());
    }
    Ok(())
}

/// Rewords a failure that kubectl may not have, and adds a way round it.
pub fn explain_tls_failure(error: ApiError) -> ApiError {
    let ApiError::Tls { server, cause } = error else { return error };
    let limits = [
        (
            "CaUsedAsEndEntity",
            "the server presents an authority's certificate that is not itself in certificate-authority, which the TLS library refuses; add it there",
        ),
        (
            "UnsupportedSignatureAlgorithm",
            "the TLS library cannot verify a signature in the server's chain, such as ECDSA with P-521 or SHA-512; put the server's own certificate in certificate-authority",
        ),
        (
            "BadSignature",
            "a signature in the server's chain is by another authority of the same name, or by an RSA key under 2048 bits, which the TLS library refuses; get the current certificate-authority",
        ),
        (
            "HandshakeFailure",
            "the server ended the handshake: it wants a client certificate, or has a key (P-521) or only ciphers (CBC) that the TLS library lacks; change that",
        ),
    ];
    let cause = match limits.iter().find(|(name, _)| cause.contains(name)) {
        Some((_, limit)) => format!("{limit}, or, if kubectl connects, {USE_KUBECTL_PROXY}"),
        None => {
            cause.replace("UnknownIssuer", "it is not signed by an authority that is trusted and in date")
        }
    };
    ApiError::Tls { server, cause }
}
