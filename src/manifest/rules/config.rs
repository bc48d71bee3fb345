//! ConfigMaps and Secrets. Findings point at keys, and no message holds a value.

use k8s_openapi::ByteString;
use rustc_hash::FxHashSet;
use serde_json::{Map, Value as Json};

use super::syntax::CONFIG_KEY;
use crate::{
    findings::Code,
    manifest::{At, Checker, Diagnostic},
};

const MAX_BYTES: usize = 1 << 20;

fn keys(at: At<'_>) -> FxHashSet<&str> {
    at.entries().map(|(key, _)| key).collect()
}

fn decoded_length(base64: At) -> usize {
    base64.str().bytes().filter(|byte| !matches!(byte, b'=' | b'\r' | b'\n')).count() * 3 / 4
}

fn size(c: &mut Checker, at: At, bytes: usize) {
    if bytes > MAX_BYTES {
        c.error(
            at,
            Code::TooLarge,
            format!("the values add up to {bytes} bytes, but {MAX_BYTES} is the most"),
        )
        .help("split the object, or put large files in a volume");
    }
}

pub fn config_map(c: &mut Checker, root: At) {
    let (data, binary) = (root.get("data"), root.get("binaryData"));
    for (key, value) in data.entries().chain(binary.entries()) {
        c.key_format(key, value, CONFIG_KEY);
    }
    let binary_keys = keys(binary);
    for (key, value) in data.entries().filter(|(key, _)| binary_keys.contains(key)) {
        c.key_error(value, Code::DuplicateValue, format!("key {key:?} is in both data and binaryData"));
    }
    let plain = data.entries().map(|(_, value)| value.str().len());
    size(c, data, plain.chain(binary.entries().map(|(_, value)| decoded_length(value))).sum());
}

pub fn secret(c: &mut Checker, root: At) {
    let (data, plain) = (root.get("data"), root.get("stringData"));
    for (key, value) in data.entries().chain(plain.entries()).filter(|(key, _)| !CONFIG_KEY.matches(key)) {
        entry_error(c, value, CONFIG_KEY.code, format!("{key:?} is not a valid key")).help(CONFIG_KEY.help);
    }
    let overridden = keys(plain);
    let encoded =
        data.entries().filter(|(key, _)| !overridden.contains(key)).map(|(_, at)| decoded_length(at));
    size(c, data, encoded.chain(plain.entries().map(|(_, value)| value.str().len())).sum());

    // A key counts even where its value is null.
    let has = |key: &str| overridden.contains(key) || data.entries().any(|(written, _)| written == key);
    let entry = |key: &'static str| if overridden.contains(key) { plain.get(key) } else { data.get(key) };
    let kind = root.get("type").str();
    let needed: &[&str] = match kind {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/dockercfg" => &[".dockercfg"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
        "kubernetes.io/basic-auth" if !has("password") => &["username"],
        "kubernetes.io/service-account-token" => {
            c.required(root.path("metadata.annotations[kubernetes.io/service-account.name]"));
            &[]
        }
        _ => &[],
    };
    for &key in needed {
        let at = entry(key);
        if !has(key) {
            let or = if key == "username" { " or password" } else { "" };
            entry_error(
                c,
                at,
                Code::MissingField,
                format!("a Secret of type {kind} needs the key {key}{or}"),
            );
        } else if key == "ssh-privatekey" && !at.is_filled() {
            entry_error(c, at, Code::MissingField, format!("{key} cannot be empty"));
        } else if key.starts_with(".docker") {
            let bytes = if overridden.contains(key) { Some(at.str().into()) } else { decode(at.str()) };
            if bytes.is_some_and(|bytes| serde_json::from_slice::<Option<Map<String, Json>>>(&bytes).is_err())
            {
                entry_error(c, at, Code::InvalidSecret, format!("{key} does not hold a JSON object")).help(
                    "kubectl create secret docker-registry --dry-run=client -o yaml writes a valid one",
                );
            }
        }
    }
}

/// The schema check reports bad base64.
fn decode(base64: &str) -> Option<Vec<u8>> {
    serde_json::from_value::<ByteString>(base64.replace(['\r', '\n'], "").into()).ok().map(|bytes| bytes.0)
}

/// The API server merges stringData into data, and blames it there.
fn entry_error<'c>(c: &'c mut Checker, at: At, code: Code, message: String) -> &'c mut Diagnostic {
    let found = c.key_error(at, code, message);
    if let Some(key) = found.path.strip_prefix("stringData") {
        found.path = format!("data{key}");
    }
    found
}
