//! A progress line on stderr, for waits long enough to notice.

use std::io::{IsTerminal, stderr};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

/// From the start of the first wait, so that several short ones show too.
const DELAY: Duration = Duration::from_millis(800);
const REDRAW: Duration = Duration::from_millis(100);

/// The line on the screen, if there is one. Whoever holds the lock may write to stderr.
static LINE: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn line() -> MutexGuard<'static, Option<ProgressBar>> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Clears the line, and keeps it away while `work` uses the terminal.
pub(super) fn pause<T>(work: impl FnOnce() -> T) -> T {
    let mut line = line();
    if let Some(line) = line.take() {
        line.finish_and_clear();
    }
    work()
}

/// Runs `work`. On a terminal, shows `message` once the run has taken a while, until the work ends.
pub(super) fn show<T>(message: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    let (mut work, mut result) = (Some(work), None);
    show_during(Box::new(message), &mut || result = work.take().map(|work| work()));
    result.expect("the work has run")
}

fn show_during(message: Box<dyn Fn() -> String + Send + '_>, work: &mut dyn FnMut()) {
    if !stderr().is_terminal() {
        return work();
    }
    static FIRST_WAIT: LazyLock<Instant> = LazyLock::new(Instant::now);
    let delay = DELAY.saturating_sub(FIRST_WAIT.elapsed());
    std::thread::scope(|scope| {
        // Dropping the sender, on return or on panic, ends the drawing.
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(delay) == Err(Timeout) {
                while done.recv_timeout(REDRAW) == Err(Timeout) {
                    let mut line = line();
                    let line = line.get_or_insert_with(ProgressBar::new_spinner);
                    line.set_message(message());
                    line.tick();
                }
                pause(|| ());
            }
        });
        work()
    })
}

/// `show`, with the count that the work keeps in `progress`.
pub fn during<T>(activity: &str, work: impl FnOnce() -> T) -> T {
    show(
        || {
            crate::progress::so_far()
                .map_or_else(|| activity.into(), |(done, all)| format!("{activity}: {done} of {all}"))
        },
        work,
    )
}
