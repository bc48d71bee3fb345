//! Finds the control plane's binaries, and installs them on first use.

use std::env;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const VERSION: &str = "1.34.3";
const PROGRAMS: [&str; 5] =
    ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];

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
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{problem}");
    announce(&format!("SKIPPED {}: {problem}", std::thread::current().name().unwrap_or("a live test")));
    None
}

/// Unlike `eprintln!`, this is not captured, so it shows for a passing test too.
fn announce(message: &str) {
    let _ = writeln!(std::io::stderr(), "\n*** {message}\n");
}

fn locate() -> Result<PathBuf, String> {
    if let Some(folder) = env::var_os("KUBEBUILDER_ASSETS") {
        return complete(
            std::path::absolute(folder).map_err(|error| format!("KUBEBUILDER_ASSETS: {error}"))?,
        );
    }
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .ok_or("there is no home folder to install into")?
        .join("placement-lab");
    let _lock = lock(&cache).map_err(|error| format!("cannot lock {}: {error}", cache.display()))?;
    let prefix = cache.join(VERSION);
    complete(prefix.join("bin")).or_else(|_| {
        install(&prefix)?;
        complete(prefix.join("bin"))
    })
}

/// Keeps other test runs from using or repeating an install that is under way.
fn lock(cache: &Path) -> std::io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("install.lock"))?;
    file.lock()?;
    Ok(file)
}

fn complete(folder: PathBuf) -> Result<PathBuf, String> {
    match PROGRAMS.iter().find(|program| !folder.join(program).is_file()) {
        Some(missing) => Err(format!("{} has no {missing}", folder.display())),
        None => Ok(folder),
    }
}

fn install(prefix: &Path) -> Result<(), String> {
    announce(&format!("Installing Kubernetes {VERSION} from conda-forge into {}", prefix.display()));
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
            .args([&format!("kubernetes-server={VERSION}"), &format!("kubernetes-client={VERSION}"), "etcd"])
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
