//! Reads and merges kubeconfig files.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{self, Component, Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{CHECK_KUBECONFIG, Environment};
use crate::source::api::{ApiError, ConnectionFlags};

const MAX_MEBIBYTES: u64 = 64;
const BOOLEAN_FIELDS: [&str; 3] = ["insecure-skip-tls-verify", "disable-compression", "provideClusterInfo"];

/// The merged files. The first to define a name, or the current context, wins.
#[derive(Default)]
pub struct Kubeconfig {
    pub(super) current_context: Option<String>,
    /// By kind (`context`, `cluster` or `user`) and name.
    entries: BTreeMap<(&'static str, String), Entry>,
    /// The files that KUBECONFIG names, if none of them exists.
    pub(super) missing: Vec<PathBuf>,
}

/// A context, cluster or user. It is decoded only if it is used.
#[derive(Clone, Default)]
pub(super) struct Entry {
    kind: &'static str,
    pub name: String,
    pub file: PathBuf,
    pub fields: Value,
}

impl Kubeconfig {
    pub fn load(flags: &ConnectionFlags, env: &Environment) -> Result<Self, ApiError> {
        let explicit = flags.kubeconfig.as_ref().filter(|path| !path.as_os_str().is_empty());
        let listed = env.os_var("KUBECONFIG");
        let paths = match (explicit, listed) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => {
                std::env::split_paths(list).filter(|path| !path.as_os_str().is_empty()).collect()
            }
            (None, None) => env.in_kube_folder("config").into_iter().collect(),
        };
        let (mut merged, mut found) = (Self::default(), false);
        for path in &paths {
            let text = match read(path) {
                Err(error) if error.kind() == ErrorKind::NotFound && explicit.is_none() => continue,
                result => result.map_err(|error| unreadable(path, error))?,
            };
            parse(&text).and_then(|file| merged.add(path, &file)).map_err(|cause| unreadable(path, cause))?;
            found = true;
        }
        if !found && listed.is_some() {
            merged.missing = paths;
        }
        Ok(merged)
    }

    fn add(&mut self, path: &Path, file: &Value) -> Result<(), String> {
        if !(file.is_object() || file.is_null()) || text(&file["kind"]).is_some_and(|kind| kind != "Config") {
            return Err("it is not a kubeconfig".into());
        }
        self.current_context = self.current_context.take().or(text(&file["current-context"]).map(Into::into));
        for kind in ["context", "cluster", "user"] {
            let list = match &file[format!("{kind}s")] {
                Value::Null => continue,
                list => list.as_array().ok_or(format!("its {kind}s are not a list"))?,
            };
            let name = |item: &Value| text(&item["name"]).unwrap_or_default().to_owned();
            if let Some(name) = list.iter().map(name).duplicates().next() {
                return Err(format!("it has two {kind}s named {name:?}"));
            }
            for item in list {
                let entry =
                    || Entry { kind, name: name(item), file: path.into(), fields: item[kind].clone() };
                self.entries.entry((kind, name(item))).or_insert_with(entry);
            }
        }
        Ok(())
    }

    pub fn names(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.entries.keys().filter(move |(known, _)| *known == kind).map(|(_, name)| name.as_str())
    }

    /// `required` has to exist. `fallback` need not: a context may leave its cluster or user to flags.
    pub(super) fn find(
        &self,
        kind: &'static str,
        required: Option<&str>,
        fallback: Option<&str>,
    ) -> Result<Entry, ApiError> {
        let name = required.or(fallback).unwrap_or_default();
        let entry = self.entries.get(&(kind, name.to_owned()));
        if entry.is_some() || required.is_none() {
            return Ok(entry.cloned().unwrap_or_default());
        }
        self.require_a_file()?;
        let nearest = self.names(kind).k_smallest_by_key(3, |known| strsim::levenshtein(known, name));
        let hint = match nearest.format(", ").to_string() {
            names if names.is_empty() => format!("no {kind} is defined: set KUBECONFIG or pass --kubeconfig"),
            names => format!("the nearest are {names}; `kubectl config get-{kind}s` shows them all"),
        };
        Err(ApiError::config(format!("the kubeconfig has no {kind} named {name:?}"), &hint))
    }

    pub(super) fn require_a_file(&self) -> Result<(), ApiError> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let files = self.missing.iter().map(|path| path.display()).join(", ");
        Err(ApiError::config(
            format!("KUBECONFIG names no file that exists: {files}"),
            "correct KUBECONFIG or unset it; check-manifest --offline and --snapshot FILE need no cluster",
        ))
    }
}

impl Entry {
    pub fn decode<T: DeserializeOwned + Default>(&self) -> Result<T, ApiError> {
        let mut fields = self.fields.clone();
        drop_unset(&mut fields);
        if fields.is_null() {
            return Ok(T::default());
        }
        T::deserialize(&fields).map_err(|_| {
            // serde's message would quote the value, which may be a token.
            let mut fields = fields.as_object().into_iter().flatten();
            let wrong = fields.find(|&(key, value)| T::deserialize(&json!({key: value})).is_err());
            let what = wrong.map_or("form", |(key, _)| key);
            let (kind, name, file) = (self.kind, &self.name, self.file.display());
            ApiError::config(format!("{kind} {name:?} in {file} has an invalid {what}"), CHECK_KUBECONFIG)
        })
    }

    /// Makes a path relative to the entry's file. As in Go, `..` does not follow a symbolic link.
    pub fn resolve(&self, path: &mut Option<String>) {
        let Some(path) = path.as_mut().filter(|path| Path::new(path).is_relative()) else { return };
        let file = path::absolute(&self.file).unwrap_or_default();
        let mut resolved = PathBuf::new();
        for component in file.with_file_name("").join(&*path).components() {
            match component {
                Component::ParentDir => _ = resolved.pop(),
                other => resolved.push(other),
            }
        }
        *path = resolved.display().to_string();
    }
}

fn unreadable(path: &Path, cause: impl Display) -> ApiError {
    ApiError::config(
        format!("could not read the kubeconfig {}: {cause}", path.display()),
        "correct the file, or name another with --kubeconfig or KUBECONFIG",
    )
}

/// A string that is not empty.
pub(super) fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub(super) fn read(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?.take(MAX_MEBIBYTES << 20);
    let mut text = String::new();
    DecodeReaderBytesBuilder::new().strip_bom(true).build(&mut file).read_to_string(&mut text)?;
    if file.limit() == 0 {
        return Err(io::Error::other(format!("it is larger than {MAX_MEBIBYTES} MiB")));
    }
    Ok(text)
}

/// The first document, which is all that kubectl reads.
pub(super) fn parse(text: &str) -> Result<Value, String> {
    let first = serde_yaml::Deserializer::from_str(text).next().map(Value::deserialize).transpose();
    // The parser's message may quote a token.
    let first = first.map_err(|error| match error.location() {
        Some(location) => format!("it is not valid at line {}", location.line()),
        None => "it is not valid YAML".into(),
    })?;
    let mut file = first.unwrap_or_default();
    apply_yaml_1_1(&mut file);
    Ok(file)
}

/// kubectl's YAML has merge keys, and more ways to write a boolean.
fn apply_yaml_1_1(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(apply_yaml_1_1),
        Value::Object(fields) => {
            for (key, value) in fields.iter_mut() {
                let word = value.as_str().filter(|_| BOOLEAN_FIELDS.contains(&key.as_str()));
                match word.map(str::to_lowercase).as_deref() {
                    Some("y" | "yes" | "on") => *value = true.into(),
                    Some("n" | "no" | "off") => *value = false.into(),
                    _ => apply_yaml_1_1(value),
                }
            }
            let bases = match fields.remove("<<") {
                Some(Value::Array(bases)) => bases,
                base => Vec::from_iter(base),
            };
            for (key, value) in bases.iter().filter_map(Value::as_object).flatten() {
                fields.entry(key).or_insert_with(|| value.clone());
            }
        }
        _ => {}
    }
}

/// Go reads null and an empty string as an absent field. Extensions are free-form, so they stay as written.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, value| !value.is_null() && *value != "" && key != "extensions");
            fields.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(|item| match item {
            Value::Null => *item = "".into(),
            _ => drop_unset(item),
        }),
        _ => {}
    }
}
