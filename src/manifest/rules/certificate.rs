//! CertificateSigningRequests. The request inside one is not decoded.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::syntax::{DNS_SUBDOMAIN, Format};
use crate::{
    findings::Code,
    manifest::{At, Checker, Severity},
};

pub const SIGNER_NAME: Format = Format {
    noun: "signer name",
    help: "write a domain and one path segment, such as example.com/signer",
    longest: 571,
    shape: |text| {
        text.split_once('/').is_some_and(|(domain, path)| {
            domain.contains('.')
                && DNS_SUBDOMAIN.matches(domain)
                && path.split('.').all(|part| DNS_SUBDOMAIN.matches(part))
        })
    },
    ..DNS_SUBDOMAIN
};

#[rustfmt::skip]
const USAGES: &[&str] = &[
    "signing", "digital signature", "content commitment", "key encipherment", "key agreement", "data encipherment",
    "cert sign", "crl sign", "encipher only", "decipher only", "any", "server auth", "client auth", "code signing",
    "email protection", "s/mime", "ipsec end system", "ipsec tunnel", "ipsec user", "timestamping", "ocsp signing",
    "microsoft sgc", "netscape sgc",
];

pub fn signing_request(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    let (signer, usages, request) = (spec.get("signerName"), spec.get("usages"), spec.get("request"));
    c.required_format(signer, SIGNER_NAME);
    if signer.str() == "kubernetes.io/legacy-unknown" {
        c.field_error(signer, Code::UnsupportedValue, "cannot be the legacy signer");
    }
    c.required(usages);
    c.unique("usage", usages.items());
    usages.items().for_each(|usage| c.one_of_if_set(usage, USAGES));
    c.in_range(spec.get("expirationSeconds"), 600..=i64::MAX);
    if !c.required(request) {
        return;
    }
    let Ok(pem) = BASE64_STANDARD.decode(request.str().replace(['\r', '\n'], "")) else { return };
    if request.text().is_some()
        && !String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE REQUEST-----")
    {
        c.field_error(
            request,
            Code::InvalidValue,
            "must be a PEM block of type CERTIFICATE REQUEST, in base64",
        );
    } else {
        c.report(
            Severity::Note,
            request,
            Code::SchemaOnly,
            "the request's contents and signature were not checked",
        );
    }
}
