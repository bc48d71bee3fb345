//! Runs the real `git`: to fetch another repository, and to list what has changed in this one.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use url::Url;

use super::{needs_credentials, unreachable, unusable_address, unwritable};
use crate::source::build::{Failure, Programs, Secrets, normal, programs::Tool};

pub(super) const REMOTE_BASE: &str = "a base is remote";
const OTHER_REPOSITORY: &str = "the source is another repository";

/// These keep git to the one host, and from running anything that a repository or its server could name.
const SETTINGS: [&str; 10] = [
    "http.followRedirects=false",
    "transfer.bundleURI=false",
    "submodule.recurse=false",
    "core.symlinks=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "safe.bareRepository=explicit",
    "filter.lfs.process=",
    "filter.lfs.smudge=",
    "filter.lfs.required=false",
];

pub fn run(programs: &Programs, folder: &Path, arguments: &[&str]) -> Result<Vec<u8>, Failure> {
    programs.run_unconfined(Tool::Git, |git| {
        // In a hook, these would point git at the user's own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"] {
            git.env_remove(name);
        }
        git.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0"), ("LC_ALL", "C")]);
        git.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).arg("-C").arg(folder).args(arguments);
    })
}

/// An address for SSH becomes the same one for HTTPS, and so does one without a scheme. So does one for plain HTTP
/// on another machine, since git would send it the user's credentials unencrypted.
fn over_http(address: &str) -> Option<Url> {
    static FOR_SSH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:ssh://)?(?:[\w.-]+@)?([\w.-]+)(?::\d+/|[:/])(.*)").expect("the pattern is valid")
    });
    let address = address.strip_prefix("git::").unwrap_or(address);
    match address.contains("://") && !address.starts_with("ssh://") {
        true => {
            let mut url = Url::parse(address).ok()?;
            if url.scheme() == "http" && !crate::source::web::is_loopback(address) {
                url.set_scheme("https").ok()?;
            }
            Some(url)
        }
        false => Url::parse(&FOR_SSH.replace(address, "https://$1/$2")).ok(),
    }
}

/// The same text for all the ways to write one repository's address.
pub fn identity(address: &str) -> String {
    let place = over_http(address)
        .map_or(address.into(), |url| format!("{}{}", url.host_str().unwrap_or_default(), url.path()));
    place.trim_end_matches('/').trim_end_matches(".git").to_lowercase()
}

/// The top folder of another repository, at a branch, a tag or a commit.
pub fn checkout(programs: &Programs, address: &str, revision: &str) -> Result<PathBuf, Failure> {
    fetch(
        programs,
        &over_http(address).ok_or_else(|| unusable_address(OTHER_REPOSITORY))?,
        revision,
        OTHER_REPOSITORY,
    )
}

/// The file or folder that a kustomization means by an address. Only some of its fields can name a repository.
pub fn base(programs: &Programs, address: &str, may_be_folder: bool) -> Result<PathBuf, Failure> {
    static REPOSITORY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:.*?/_git/[^/]+|.+?//|.+?\.git(?:/|$)|/[^/]+(?:/[^/]+)?)")
            .expect("the pattern is valid")
    });
    let mut url = over_http(address).ok_or_else(|| unusable_address(REMOTE_BASE))?;
    let path = url.path().to_owned();
    let revision = url
        .query_pairs()
        .find(|(name, _)| name == "ref" || name == "version")
        .map(|(_, value)| value.into_owned());
    let is_file = crate::source::manifests::has_manifest_suffix(Path::new(&path))
        && revision.is_none()
        && !path.contains("//");
    if is_file || !may_be_folder {
        return programs.fetcher.file(address);
    }
    let (repository, folder) = path.split_at(REPOSITORY.find(&path).map_or(0, |found| found.end()));
    url.set_path(repository.trim_end_matches('/'));
    url.set_query(None);
    let top = fetch(programs, &url, revision.as_deref().unwrap_or_default(), REMOTE_BASE)?;
    Some(normal(&top.join(folder.trim_start_matches('/'))))
        .filter(|base| base.starts_with(&top) && base.exists())
        .ok_or_else(|| Failure::broken(format!("the remote base {repository} has no {folder}")))
}

fn fetch(programs: &Programs, url: &Url, revision: &str, cause: &str) -> Result<PathBuf, Failure> {
    let revision = if revision.is_empty() { "HEAD" } else { revision };
    programs.fetcher.entry(url, revision, cause, |draft| {
        let git = |arguments: &[&str]| run(programs, draft, arguments);
        let fetch = |depth: &[&str]| {
            git(&[&["fetch", "--quiet", "--no-tags"], depth, &["--end-of-options", url.as_str(), revision]]
                .concat())
        };
        git(&["init", "--quiet", "--template="])?;
        match fetch(&["--depth=1"]) {
            Err(Failure::Broken(said)) if said.mentions("does not support shallow") => fetch(&[]),
            other => other,
        }
        .map_err(|failure| explained(url, revision, failure))?;
        git(&["checkout", "--quiet", "FETCH_HEAD"])?;
        fs::remove_dir_all(draft.join(".git")).map_err(unwritable)
    })
}

fn explained(url: &Url, revision: &str, failure: Failure) -> Failure {
    let Failure::Broken(said) = &failure else { return failure };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.mentions(phrase));
    if says(&["couldn't find remote ref", "not our ref", "invalid refspec"]) {
        Failure::broken(format!("{} has no revision {revision}", identity(url.as_str())))
    } else if says(&["error: 30"]) {
        Failure::not_built(
            "its repository has moved, and git may follow no redirect",
            "write the repository's new address",
        )
    } else if says(&["could not read Username", "Authentication failed", "error: 403", "not found"]) {
        needs_credentials(url)
    } else {
        unreachable(url, said.shown(Secrets::default()))
    }
}
