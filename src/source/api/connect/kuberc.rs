//! The user's policy on credential plugins, from kubectl's preferences file.

use std::env::{consts::EXE_SUFFIX, split_paths};
use std::io::ErrorKind;
use std::path::{PathBuf, is_separator};

use super::Environment;
use super::kubeconfig::{parse, read, text};
use crate::source::api::{ApiError, ConnectionFlags};

/// Fails if kubectl would refuse to run this command.
pub(super) fn check_plugin(
    command: &str,
    flags: &ConnectionFlags,
    env: &Environment,
) -> Result<(), ApiError> {
    if env.var("KUBERC") == Some("off") || env.var("KUBECTL_KUBERC") == Some("false") {
        return Ok(());
    }
    let named = flags.kuberc.clone().or(env.os_var("KUBERC").map(PathBuf::from));
    let Some(path) = named.clone().or(env.in_kube_folder("kuberc")) else { return Ok(()) };
    let preferences = match read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => return Ok(()),
        result => result.map_err(|error| error.to_string()).and_then(|text| parse(&text)),
    };
    let preferences = preferences.map_err(|cause| {
        ApiError::config(format!("could not read the kuberc {}: {cause}", path.display()), "correct the file")
    })?;
    let entries = preferences["credentialPluginAllowlist"].as_array().into_iter().flatten();
    let mut allowed = entries.filter_map(|entry| text(&entry["command"]).or(text(&entry["name"])));
    match text(&preferences["credentialPluginPolicy"]) {
        None | Some("AllowAll") => Ok(()),
        Some("Allowlist") if allowed.any(|entry| locate(entry, env) == locate(command, env)) => Ok(()),
        Some(_) => Err(ApiError::credentials(
            format!("the credentialPluginPolicy in {} does not allow the plugin {command}", path.display()),
            "if you trust it, add it to credentialPluginAllowlist there, with the policy Allowlist",
        )),
    }
}

/// The file that a command runs.
fn locate(command: &str, env: &Environment) -> PathBuf {
    let folders =
        env.os_var("PATH").filter(|_| !command.contains(is_separator)).into_iter().flat_map(split_paths);
    let mut files = folders.map(|folder| folder.join(format!("{command}{EXE_SUFFIX}")));
    files.find(|file| file.is_file()).unwrap_or(command.into())
}
