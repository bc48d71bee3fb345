//! Makes a request to stop, such as Ctrl-C, wait until temporary files have been removed.

use std::{
    io,
    path::Path,
    sync::{
        Arc, LazyLock, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use signal_hook::{consts::TERM_SIGNALS, flag, low_level};
use tempfile::TempDir;

/// The signal that is waiting, or zero.
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// Whether a signal ends the process at once. The handlers are installed on first use.
static MAY_STOP: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let may_stop = Arc::new(AtomicBool::new(true));
    #[cfg(unix)]
    let hang_up = [signal_hook::consts::SIGHUP];
    #[cfg(not(unix))]
    let hang_up = [];
    for &signal in TERM_SIGNALS.iter().chain(&hang_up) {
        flag::register_usize(signal, RECEIVED.clone(), signal as usize)
            .and_then(|_| flag::register_conditional_default(signal, may_stop.clone()))
            .expect("every system lets these signals be handled");
    }
    may_stop
});
static DELAYS: Mutex<usize> = Mutex::new(0);

/// While any `Delay` exists, a request to stop waits. Dropping the last one carries the request out.
pub struct Delay(());

impl Delay {
    /// Fails if a request to stop is waiting already.
    pub fn begin() -> io::Result<Self> {
        let mut delays = DELAYS.lock().unwrap_or_else(PoisonError::into_inner);
        if is_requested() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        *delays += 1;
        MAY_STOP.store(false, SeqCst);
        Ok(Self(()))
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        let mut delays = DELAYS.lock().unwrap_or_else(PoisonError::into_inner);
        *delays -= 1;
        MAY_STOP.store(*delays == 0, SeqCst);
        if *delays == 0 && is_requested() {
            let _ = low_level::emulate_default_handler(RECEIVED.load(SeqCst) as i32);
        }
    }
}

/// Whether a request to stop is waiting, so that long work should give up.
pub fn is_requested() -> bool {
    RECEIVED.load(SeqCst) != 0
}

/// A temporary folder that is removed even if the user stops the run.
pub struct ScratchFolder {
    // Fields are dropped in this order.
    folder: TempDir,
    _delay: Delay,
}

impl ScratchFolder {
    pub fn new() -> io::Result<Self> {
        let delay = Delay::begin()?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        Ok(Self { folder: builder.prefix("placement-").tempdir()?, _delay: delay })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}
