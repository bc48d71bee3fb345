//! Finds the control plane's binaries and other tools, and installs them on first use.

use std::env;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// `LAB_KUBERNETES_VERSION` chooses another of those that conda-forge has.
const DEFAULT_VERSION: &str = "1.34.3";
const PROGRAMS: [&str; 5] =
    ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
const BROWSERS: [&str; 3] = ["google-chrome", "chromium", "chromium-browser"];

/// The folder that holds the binaries, or `None` if the calling test must be skipped.
pub fn folder() -> Option<&'static Path> {
    static FOLDER: LazyLock<Result<PathBuf, String>> = LazyLock::new(locate);
    let cause = match &*FOLDER {
        Ok(folder) => return Some(folder),
        Err(cause) => cause,
    };
    let problem = format!(
        "no control plane: {cause}\nInstall micromamba, or set KUBEBUILDER_ASSETS to a folder with {}.",
        PROGRAMS.join(", ")
    );
    skip(&problem)
}

/// A program from a conda-forge package such as `kubernetes-helm=4.2.0`, or `None` if the test must be skipped.
pub fn tool(package: &str, program: &str) -> Option<PathBuf> {
    match installed(&package.replace('=', "-"), &[package], &[program]) {
        Ok(folder) => Some(folder.join(program)),
        Err(cause) => skip(&format!("no {program}: {cause}")),
    }
}

/// Chrome or Chromium from `PATH`, or `None` if the test must be skipped. conda-forge has neither.
pub fn browser() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut places =
        BROWSERS.iter().flat_map(|name| env::split_paths(&path).map(move |folder| folder.join(name)));
    places
        .find(|program| program.is_file())
        .or_else(|| skip(&format!("none of {} is on PATH", BROWSERS.join(", "))))
}

fn skip<T>(problem: &str) -> Option<T> {
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{problem}");
    announce(&format!("SKIPPED {}: {problem}", std::thread::current().name().unwrap_or("a live test")));
    None
}

/// Unlike `eprintln!`, this is not captured, so it shows for a passing test too.
pub fn announce(message: &str) {
    let _ = writeln!(std::io::stderr(), "\n*** {message}\n");
}

fn locate() -> Result<PathBuf, String> {
    if let Some(folder) = env::var_os("KUBEBUILDER_ASSETS") {
        return require_programs(
            std::path::absolute(folder).map_err(|error| format!("KUBEBUILDER_ASSETS: {error}"))?,
            &PROGRAMS,
        );
    }
    let version = env::var("LAB_KUBERNETES_VERSION").unwrap_or(DEFAULT_VERSION.into());
    let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={version}"));
    installed(&version, &[&server, &client, "etcd"], &PROGRAMS)
}

/// The folder of programs in the cache's environment of this name.
fn installed(name: &str, packages: &[&str], programs: &[&str]) -> Result<PathBuf, String> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .ok_or("there is no home folder to install into")?
        .join("placement-lab");
    let _lock = lock(&cache).map_err(|error| format!("cannot lock {}: {error}", cache.display()))?;
    let prefix = cache.join(name);
    require_programs(prefix.join("bin"), programs).or_else(|_| {
        install(&prefix, packages)?;
        require_programs(prefix.join("bin"), programs)
    })
}

/// Keeps other test runs from using or repeating an install that is under way.
fn lock(cache: &Path) -> std::io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("install.lock"))?;
    file.lock()?;
    Ok(file)
}

fn require_programs(folder: PathBuf, programs: &[&str]) -> Result<PathBuf, String> {
    match programs.iter().find(|program| !folder.join(program).is_file()) {
        Some(missing) => Err(format!("{} has no {missing}", folder.display())),
        None => Ok(folder),
    }
}

fn install(prefix: &Path, packages: &[&str]) -> Result<(), String> {
    announce(&format!("Installing {} from conda-forge into {}", packages.join(", "), prefix.display()));
    for installer in INSTALLERS {
        let outcome = Command::new(installer)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(prefix)
            .args(packages)
            .output();
        return match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => Err(format!("cannot run {installer}: {error}")),
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(format!("{installer} failed: {}", String::from_utf8_lossy(&output.stderr))),
        };
    }
    Err(format!("none of {} is on PATH", INSTALLERS.join(", ")))
}
