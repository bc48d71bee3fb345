//! Fetches the charts and bases that a repository names, from the hosts that the user has allowed, into a cache.
//!
//! Nothing is built here. What was fetched is then read like the repository's own files, by confined builders.

mod chart;
mod download;
mod gateway;
pub mod git;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

pub use chart::{RemoteChart, Version};
use url::Url;

use super::{Failure, Lacking};
use crate::{
    error::{Error, Result},
    source::{digest, interrupt::ScratchFolder},
};

/// A value of `--fetch-from`. Without a port, it allows any.
#[derive(Clone, Debug)]
pub struct AllowedHost {
    name: String,
    port: Option<u16>,
}

impl FromStr for AllowedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, port) =
            match text.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?))) {
                Some((name, port)) => (name, Some(port)),
                None => (text, None),
            };
        let host = url::Host::parse(name).ok().filter(|_| !name.contains('*'));
        let name =
            host.ok_or("write one host, such as charts.example.com or charts.example.com:8443")?.to_string();
        Ok(Self { name, port })
    }
}

impl std::fmt::Display for AllowedHost {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}{}", self.name, self.port.map(|port| format!(":{port}")).unwrap_or_default())
    }
}

/// Does each piece of work once, however many threads ask for it.
struct Once<T>(Mutex<HashMap<String, SharedResult<T>>>);

type SharedResult<T> = Arc<OnceLock<Result<T, Failure>>>;

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Once<T> {
    fn get(&self, key: &str, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let slot =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key.into()).or_default().clone();
        slot.get_or_init(work).clone()
    }
}

/// The default has no cache and allows no host.
#[derive(Default)]
pub struct Fetcher {
    hosts: Vec<AllowedHost>,
    folder: Option<PathBuf>,
    /// Holds the folder where there is no `--cache`.
    _scratch: Option<ScratchFolder>,
    agent: OnceLock<ureq::Agent>,
    entries: Once<PathBuf>,
    indexes: Once<Arc<chart::Index>>,
}

impl Fetcher {
    pub fn open(hosts: &[AllowedHost], cache: Option<&Path>) -> Result<Self> {
        let refusal = |cause: &dyn std::fmt::Display| {
            Error::new(
                format!("cannot keep fetched charts and bases: {cause}"),
                "give --cache a folder that you can write to",
            )
        };
        let needs_scratch = cache.is_none() && !hosts.is_empty();
        let scratch = needs_scratch.then(ScratchFolder::new).transpose().map_err(|error| refusal(&error))?;
        let parent = cache.or(scratch.as_ref().map(ScratchFolder::path));
        let folder = parent.map(|parent| crate::source::boundary::resolved(parent).join("fetched"));
        if let Some(folder) = &folder {
            // A cache may lie in the checkout, where a link would open up whatever it points at.
            if folder.is_symlink() {
                return Err(refusal(&format!("{} is a link", folder.display())));
            }
            if !hosts.is_empty() {
                fs::create_dir_all(folder).map_err(|error| refusal(&error))?;
            }
        }
        Ok(Self { hosts: hosts.to_vec(), folder, _scratch: scratch, ..Self::default() })
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// Refuses an address whose host the user has not allowed. `cause` says what lies there.
    fn allow(&self, url: &Url, cause: &str) -> Result<(), Failure> {
        let name = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https"));
        let name = name.ok_or_else(|| unusable_address(cause))?;
        let allows = |host: &AllowedHost| {
            host.name == name && host.port.is_none_or(|port| Some(port) == url.port_or_known_default())
        };
        if self.hosts.iter().any(allows) {
            return Ok(());
        }
        let hosts = [AllowedHost { name: name.into(), port: url.port() }.to_string()].into();
        Err(Failure::NotBuilt(Lacking { hosts, ..Lacking::new(cause, "allow its host with --fetch-from") }))
    }

    /// The cache's folder for one version of what lies at an address. `fill` runs only if the cache lacks it.
    fn entry(
        &self,
        url: &Url,
        version: &str,
        cause: &str,
        fill: impl FnOnce(&Path) -> Result<(), Failure>,
    ) -> Result<PathBuf, Failure> {
        let key = digest::of_text(&format!("{url} {version}"));
        let entry = self.folder.as_ref().map(|folder| folder.join(&key[..32]));
        self.entries.get(&key, || {
            if let Some(kept) = entry.as_ref().filter(|entry| entry.is_dir()) {
                return Ok(kept.clone());
            }
            self.allow(url, cause)?;
            let (folder, entry) =
                self.folder.as_ref().zip(entry.clone()).expect("an allowed host comes with a folder");
            let draft = tempfile::Builder::new().prefix("draft-").tempdir_in(folder).map_err(unwritable)?;
            fill(draft.path())?;
            // An entry appears whole. Another run may have been quicker.
            match fs::rename(draft.path(), &entry) {
                Err(error) if !entry.is_dir() => Err(unwritable(error)),
                _ => Ok(entry),
            }
        })
    }

    /// One file that a kustomization names by its address.
    pub(super) fn file(&self, address: &str) -> Result<PathBuf, Failure> {
        const NAME: &str = "file";
        let url = Url::parse(address).map_err(|_| unusable_address(git::REMOTE_BASE))?;
        let fill = |draft: &Path| fs::write(draft.join(NAME), self.download(&url)?).map_err(unwritable);
        Ok(self.entry(&url, "", git::REMOTE_BASE, fill)?.join(NAME))
    }
}

fn unusable_address(cause: &str) -> Failure {
    Failure::not_built(
        format!("{cause}, at an address that cannot be fetched"),
        "keep a copy of it in the repository",
    )
}

fn unwritable(error: std::io::Error) -> Failure {
    Failure::unavailable(
        format!("the cache cannot be written ({error})"),
        "give --cache a folder that you can write to",
    )
}

fn unreachable(url: &Url, cause: impl std::fmt::Display) -> Failure {
    let host = url.host_str().unwrap_or_default();
    Failure::unavailable(
        format!("{host} could not be reached ({cause})"),
        "check the network and HTTPS_PROXY, and run it again",
    )
}

fn needs_credentials(url: &Url) -> Failure {
    let host = url.host_str().unwrap_or_default();
    Failure::not_built(
        format!("{host} wants credentials for it, or does not have it"),
        "check its address, or keep a copy of it in the repository",
    )
}
