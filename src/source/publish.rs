//! Saves a file whole or not at all. The draft has no name, so it vanishes with a process that is killed.

use std::{
    fs::File,
    io::{self, Seek},
    path::Path,
};

use tempfile::{Builder, NamedTempFile};

use super::interrupt::Delay;

pub fn publish(target: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    let mut draft = tempfile::tempfile_in(folder)?;
    fill(&draft)?;
    draft.sync_all()?;
    if link(&draft, target).is_ok() {
        return Ok(());
    }
    // Only a file with a name can replace another.
    let _delay = Delay::begin()?;
    if let Ok(named) = Builder::new().make_in(folder, |name| link(&draft, name)) {
        return Ok(named.into_temp_path().persist(target)?);
    }
    let mut copy = NamedTempFile::new_in(folder)?;
    draft.rewind()?;
    io::copy(&mut draft, copy.as_file_mut())?;
    copy.as_file().sync_all()?;
    copy.persist(target)?;
    Ok(())
}

/// Gives the temporary file an unused name, readable by its owner only.
#[cfg(target_os = "linux")]
fn link(draft: &File, name: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, fchmod, linkat};

    fchmod(draft, Mode::RUSR | Mode::WUSR)?;
    Ok(linkat(CWD, format!("/proc/self/fd/{}", draft.as_raw_fd()), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
