//! Saves a file whole or not at all. The draft has no name, so it vanishes with a process that is killed.

use std::{
    fs::File,
    io::{self, Seek},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use signal_hook::{consts::TERM_SIGNALS, flag, low_level};
use tempfile::{Builder, NamedTempFile};

pub fn publish(target: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    let mut draft = tempfile::tempfile_in(folder)?;
    fill(&draft)?;
    draft.sync_all()?;
    if link(&draft, target).is_ok() {
        return Ok(());
    }
    // Only a file with a name can replace another.
    uninterrupted(|| {
        if let Ok(named) = Builder::new().make_in(folder, |name| link(&draft, name)) {
            return Ok(named.into_temp_path().persist(target)?);
        }
        let mut copy = NamedTempFile::new_in(folder)?;
        draft.rewind()?;
        io::copy(&mut draft, copy.as_file_mut())?;
        copy.as_file().sync_all()?;
        copy.persist(target)?;
        Ok(())
    })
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

/// A request to stop, such as Ctrl-C, takes effect once the work is done.
fn uninterrupted(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let (is_done, received) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    for &signal in TERM_SIGNALS {
        flag::register_usize(signal, received.clone(), signal as usize)?;
        flag::register_conditional_default(signal, is_done.clone())?;
    }
    let result = work();
    is_done.store(true, Ordering::SeqCst);
    match received.load(Ordering::SeqCst) {
        0 => result,
        signal => low_level::emulate_default_handler(signal as i32),
    }
}
