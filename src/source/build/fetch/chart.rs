//! Pulls a chart from a Helm repository or an OCI registry, with the real `helm`.

use std::{
    collections::HashMap,
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{
    gateway::{Gateway, PINNED_VERSION, Upstream},
    unusable_address, unwritable,
};
use crate::source::{
    build::{Failure, Programs, helm::is_chart, programs::Tool},
    interrupt::ScratchFolder,
    web,
};

const REMOTE_CHART: &str = "the chart is remote";

#[derive(Clone, Copy, Debug)]
pub enum Version<'a> {
    /// A version or a range, as Helm takes them. The empty one is the latest.
    Range(&'a str),
    /// A tag or a digest in a registry.
    Pinned(&'a str),
}

pub struct RemoteChart<'a> {
    /// An address that starts with `oci://` is a registry.
    pub repository: &'a str,
    /// Empty where the registry's address is the chart's own.
    pub name: &'a str,
    pub version: Version<'a>,
    /// The registry has no TLS.
    pub is_plain_http: bool,
}

#[derive(Deserialize)]
pub(super) struct Index {
    entries: HashMap<String, Vec<Listed>>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(default)]
    version: String,
    urls: Option<Vec<String>>,
}

/// The address of a repository in a registry's API, from `HOST/PATH`.
fn in_registry(reference: &str, is_plain_http: bool) -> Option<Url> {
    let (host, path) = reference.split_once('/')?;
    // This registry's API is not at the name that its users write.
    let host = if host == "docker.io" { format!("registry-1.{host}") } else { host.into() };
    let scheme = if is_plain_http || web::is_loopback(&format!("http://{host}")) { "http" } else { "https" };
    Url::parse(&format!("{scheme}://{host}/v2/{}/", path.trim_matches('/'))).ok()
}

impl RemoteChart<'_> {
    /// The folder with the unpacked chart.
    pub fn fetch(&self, programs: &Programs) -> Result<PathBuf, Failure> {
        let repository = self.repository.trim_end_matches('/');
        let reference = repository.strip_prefix("oci://").map(|path| format!("{path}/{}", self.name));
        let url = match &reference {
            Some(reference) => in_registry(reference, self.is_plain_http),
            None => Url::parse(&format!("{repository}/index.yaml")).ok(),
        };
        let url = url.ok_or_else(|| unusable_address(REMOTE_CHART))?;
        let pull = |draft: &Path| self.pull(programs, &url, reference.is_some(), draft);
        let entry =
            programs.fetcher.entry(&url, &format!("{} {:?}", self.name, self.version), REMOTE_CHART, pull)?;
        unpacked(&entry)
    }

    fn pull(&self, programs: &Programs, url: &Url, is_registry: bool, draft: &Path) -> Result<(), Failure> {
        let mut gateway = Gateway::open(&programs.fetcher).map_err(|error| {
            Failure::unavailable(
                format!("no port is open for Helm ({error})"),
                "allow connections on loopback",
            )
        })?;
        let (range, pinned) = match self.version {
            Version::Range(range) => (range, ""),
            Version::Pinned(reference) => (PINNED_VERSION, reference),
        };
        let proxy = format!("http://{}", gateway.address);
        let chart = if is_registry {
            vec!["--".into(), gateway.offer(Upstream::Registry(url.clone(), pinned.into()))]
        } else {
            gateway.index = self.index_for_gateway(programs, url, &mut gateway)?;
            vec![format!("--repo={proxy}"), "--".into(), self.name.into()]
        };
        let home = ScratchFolder::new().map_err(unwritable)?;
        let helm = || {
            programs.run_unconfined(Tool::Helm, |helm| {
                // Without the user's settings it has no plugin and no credentials. The gateway refuses to be a proxy.
                helm.env_clear().envs(env::var_os("SystemRoot").map(|folder| ("SystemRoot", folder)));
                helm.envs(
                    ["HOME", "USERPROFILE", "APPDATA", "TEMP", "TMPDIR"].map(|name| (name, home.path())),
                );
                helm.envs([("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy)]).current_dir(home.path());
                helm.args(["pull", "--plain-http", "--untar", &format!("--version={range}"), "--untardir"])
                    .arg(draft)
                    .args(chart);
            })
        };
        gateway.serve(helm).map_err(|failure| match failure {
            Failure::Broken(said)
                if ["not found in", "could not locate a version"]
                    .iter()
                    .any(|words| said.mentions(words)) =>
            {
                Failure::broken(format!(
                    "{} has no version {range} of the chart",
                    url.host_str().unwrap_or_default()
                ))
            }
            other => other,
        })?;
        // It applied as the chart was packed. Now it could only hide files, such as the subcharts.
        let _ = fs::remove_file(unpacked(draft)?.join(".helmignore"));
        Ok(())
    }

    /// An index that has only this chart, and only the gateway's addresses.
    fn index_for_gateway(
        &self,
        programs: &Programs,
        url: &Url,
        gateway: &mut Gateway,
    ) -> Result<String, Failure> {
        let (fetcher, host) = (&programs.fetcher, url.host_str().unwrap_or_default());
        let index = fetcher.indexes.get(url.as_str(), || {
            let index = serde_yaml::from_slice(&fetcher.download(url)?);
            index.map(Arc::new).map_err(|_| {
                Failure::broken(format!("what {host} has at {} is no index of charts", url.path()))
            })
        })?;
        let versions = index
            .entries
            .get(self.name)
            .ok_or_else(|| Failure::broken(format!("{host} has no chart {}", self.name)))?;
        let entries = versions.iter().filter_map(|Listed { version, urls }| {
            let address = urls.as_ref()?.first()?;
            let address = match address.strip_prefix("oci://") {
                None => gateway.offer(Upstream::Archive(url.join(address).ok()?)),
                Some(reference) => {
                    // Helm takes no tag beside a range, and looks for the range among the tags.
                    let untagged = reference
                        .rsplit_once(':')
                        .filter(|(_, tag)| !tag.contains('/'))
                        .map_or(reference, |(path, _)| path);
                    gateway.offer(Upstream::Registry(in_registry(untagged, false)?, String::new()))
                }
            };
            Some(json!({"apiVersion": "v2", "name": self.name, "version": version, "urls": [address]}))
        });
        Ok(json!({"apiVersion": "v1", "entries": {self.name: entries.collect_vec()}}).to_string())
    }
}

/// Helm unpacks a chart into a folder of the chart's own name.
fn unpacked(entry: &Path) -> Result<PathBuf, Failure> {
    let mut folders = fs::read_dir(entry).map_err(unwritable)?.flatten().map(|folder| folder.path());
    folders.find(|folder| is_chart(folder)).ok_or_else(|| Failure::broken("what was fetched is no chart"))
}
