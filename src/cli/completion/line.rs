//! What a half-typed line says about the names that fit.

use std::ffi::OsString;

use clap::{Args, Command};
use itertools::Itertools;

use super::{Lister, PROGRAM};
use crate::{
    cli::{self, Request, check::SINGLE_DASH, subject},
    model::Kind,
    sorting::Ordered,
    source::{
        ConnectionFlags, SourceOptions,
        names::{Listing, Section},
    },
};

#[derive(Clone, Copy)]
pub enum Wanted {
    /// `POD`, `TYPE/NAME` or `TYPE NAME`.
    Subjects,
    Objects(Kind),
    Kubeconfig(Section),
    Nothing,
}

pub struct Line {
    words: Vec<String>,
    list: Lister,
}

impl Line {
    pub fn new<'a>(words: impl Iterator<Item = &'a OsString>, list: Lister) -> Self {
        Self { words: words.map(|word| word.to_string_lossy().into_owned()).collect(), list }
    }

    pub fn complete(&self, wanted: Wanted, typed: &str) -> Vec<String> {
        let names = match wanted {
            Wanted::Subjects => self.subjects(typed),
            Wanted::Objects(kind) => self.objects(kind),
            Wanted::Kubeconfig(section) => self.names(Listing::Kubeconfig(section)),
            Wanted::Nothing => Vec::new(),
        };
        // Some shells expand a candidate, or insert it unquoted.
        let is_plain = |name: &String| name.chars().all(|c| c.is_alphanumeric() || "-._:/@+".contains(c));
        names.into_iter().filter(|name| name.starts_with(typed) && is_plain(name)).ordered().dedup().collect()
    }

    fn subjects(&self, typed: &str) -> Vec<String> {
        if let Some((written, _)) = typed.split_once('/') {
            let names = subject::kind_of(written).into_iter().flat_map(|kind| self.objects(kind));
            return names.map(|name| format!("{written}/{name}")).collect();
        }
        let first =
            self.words.iter().skip_while(|word| !word.starts_with("explain") && *word != "wait").nth(1);
        if let Some(kind) = first.filter(|word| *word != typed).and_then(|word| subject::kind_of(word)) {
            return self.objects(kind);
        }
        let types = Kind::built_in_workloads().map(|kind| format!("{}/", kind.name().to_lowercase()));
        self.objects(Kind::Pod).into_iter().chain(types).collect()
    }

    fn objects(&self, kind: Kind) -> Vec<String> {
        if self.has("--offline") {
            return Vec::new();
        }
        self.names(Listing::Objects { kind, all_namespaces: self.has("-A") || self.has("--all-namespaces") })
    }

    fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag)
    }

    fn names(&self, listing: Listing) -> Vec<String> {
        self.source().map(|source| (self.list)(source, listing)).unwrap_or_default()
    }

    /// The line as a whole may not parse yet, so the flags that choose a cluster are parsed by themselves.
    fn source(&self) -> Option<SourceOptions> {
        let mut connection = ConnectionFlags::augment_args(Command::new(PROGRAM));
        connection = connection.arg(clap::arg!(--snapshot <FILE>));
        let mut kept = vec![PROGRAM, "snapshot"];
        let mut words = self.words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let name = word.split('=').next().unwrap_or(word);
            let flag = match (name.strip_prefix("--"), name.strip_prefix('-')) {
                (Some(long), _) => connection.get_arguments().find(|flag| flag.get_long() == Some(long)),
                (_, Some(short)) if !SINGLE_DASH.contains(&short) => connection
                    .get_arguments()
                    .find(|flag| flag.get_short().is_some_and(|c| short.starts_with(c))),
                _ => None,
            };
            let is_bare = word == name && (word.starts_with("--") || word.len() == 2);
            match flag {
                Some(flag) if is_bare && !flag.is_require_equals_set() => {
                    kept.extend(words.next().into_iter().flat_map(|value| [word, value]));
                }
                Some(_) => kept.push(word),
                None if word == "--demo" => kept.push(word),
                None => {}
            }
        }
        match cli::parse(kept).ok()?.check().ok()? {
            Request::Snapshot(request) => Some(SourceOptions { digests: false, ..request.source }),
            _ => None,
        }
    }
}
