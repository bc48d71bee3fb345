//! A progress line on stderr, for waits long enough to notice.

use std::io::{IsTerminal, stderr};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::time::Duration;

use indicatif::ProgressBar;

const DELAY: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(100);

/// Runs `work`. On a terminal, shows `message` from the first second until the work ends.
pub(super) fn show<T>(message: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    if !stderr().is_terminal() {
        return work();
    }
    std::thread::scope(|scope| {
        // Dropping the sender, on return or on panic, ends the drawing.
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(DELAY) == Err(Timeout) {
                let line = ProgressBar::new_spinner();
                while done.recv_timeout(REDRAW) == Err(Timeout) {
                    line.set_message(message());
                    line.tick();
                }
                line.finish_and_clear();
            }
        });
        work()
    })
}
