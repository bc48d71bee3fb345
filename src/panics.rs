//! Contains a panic in a library that is handed untrusted input.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// Returns None if `work` panics. The panic's message is kept off the terminal.
// It wraps each event of the YAML parser, so it is inlined, and looks up the thread's flag once.
#[inline]
pub fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_CONTAINED.get() {
                report(panic);
            }
        }));
    });
    IS_CONTAINED.with(|is_contained| {
        is_contained.set(true);
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        is_contained.set(false);
        result.ok()
    })
}
