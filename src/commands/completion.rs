//! `completion`: print a script, or install kubectl's helper.

use std::{
    env,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::printed;
use crate::{
    cli::completion::{self, CompletionRequest, PROGRAM, Script},
    error::{Error, Result, warn},
    escape::escaped,
    findings::Outcome,
    source::names,
};

const HELPER: &str =
    if cfg!(windows) { "kubectl_complete-placement.cmd" } else { "kubectl_complete-placement" };

/// If this run is a press of Tab, answers it and returns true.
pub fn answer_tab() -> bool {
    completion::answer(names::list)
}

pub fn run(request: CompletionRequest) -> Result<Outcome> {
    match request {
        CompletionRequest::Print(script) => printed(script.write(&mut io::stdout()))?,
        CompletionRequest::Install { folder } => install(folder)?,
    }
    Ok(Outcome::Clear)
}

fn install(folder: Option<PathBuf>) -> Result<()> {
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    // Not beside the running executable: krew links to that from PATH, and moves it at each upgrade.
    let plugin = format!("{PROGRAM}{}", env::consts::EXE_SUFFIX);
    let beside_plugin = || path.iter().find(|folder| folder.join(&plugin).is_file()).cloned();
    let folder = folder.or_else(beside_plugin).ok_or_else(|| {
        Error::new(
            format!("{plugin} is not on PATH"),
            "put it there, so that kubectl can find it, and try again",
        )
    })?;
    let helper = folder.join(HELPER);
    write_helper(&folder, &helper).map_err(|error| {
        Error::new(
            format!("could not write {}: {}", helper.display(), error.kind()),
            "name a folder on PATH that you may write to: kubectl placement completion install DIR",
        )
    })?;
    if !path.iter().any(|listed| listed.canonicalize().ok() == folder.canonicalize().ok()) {
        warn(&format!("{} is not on PATH, where kubectl looks for the helper", folder.display()));
    }
    let helper = helper.display().to_string();
    printed(writeln!(io::stdout(), "Installed {}. It needs kubectl's own completion.", escaped(&helper)))
}

/// Replaces a link of that name, and not what it points to.
fn write_helper(folder: &Path, helper: &Path) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    Script::Kubectl.write(&mut draft)?;
    #[cfg(unix)]
    draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    draft.persist(helper)?;
    Ok(())
}
