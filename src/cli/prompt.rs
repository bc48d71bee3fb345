//! Questions on the terminal, for choices that the arguments leave open.

use std::{
    io::{self, ErrorKind, IsTerminal},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use dialoguer::{FuzzySelect, MultiSelect, console::Term};
use signal_hook::{consts::SIGINT, flag, low_level};

use crate::error::{Error, Result};

const VISIBLE_ROWS: usize = 15;

/// Proof that there is a person to ask.
pub struct Prompt {
    /// While it is false, Ctrl-C ends the question and not the process, so that the cursor can be shown again.
    idle: Arc<AtomicBool>,
}

fn failure(error: io::Error) -> Error {
    Error::new(format!("could not ask on the terminal: {error}"), "make the choice with arguments instead")
}

impl Prompt {
    /// `no_terminal` says how to make the same choice with arguments.
    pub(super) fn open(no_terminal: Error) -> Result<Self> {
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            return Err(no_terminal);
        }
        let idle = Arc::new(AtomicBool::new(true));
        flag::register_conditional_default(SIGINT, idle.clone()).map_err(failure)?;
        Ok(Self { idle })
    }

    /// The value of the line that was chosen, or None after Esc.
    pub fn pick<T>(&self, question: &str, menu: Vec<(T, String)>) -> Result<Option<T>> {
        let list = FuzzySelect::new()
            .with_prompt(format!("{question} (type to filter, Esc to leave)"))
            .items(menu.iter().map(|(_, line)| line))
            .default(0)
            .max_length(VISIBLE_ROWS)
            .report(false);
        let chosen = self.ask(|| list.interact_opt())?;
        Ok(chosen.and_then(|at| menu.into_iter().nth(at)).map(|(value, _)| value))
    }

    /// The values of the lines that were marked, or None after Esc.
    pub fn pick_several<T: Copy>(&self, question: &str, menu: &[(T, String)]) -> Result<Option<Vec<T>>> {
        let list = MultiSelect::new()
            .with_prompt(format!("{question} (Space to mark, Enter to go on, Esc to leave)"))
            .items(menu.iter().map(|(_, line)| line))
            .max_length(VISIBLE_ROWS)
            .report(false);
        let marked = self.ask(|| list.interact_opt())?;
        Ok(marked.map(|marked| marked.into_iter().map(|at| menu[at].0).collect()))
    }

    fn ask<T>(&self, interact: impl FnOnce() -> dialoguer::Result<T>) -> Result<T> {
        self.idle.store(false, Ordering::SeqCst);
        let answer = interact();
        self.idle.store(true, Ordering::SeqCst);
        answer.or_else(|dialoguer::Error::IO(error)| {
            Term::stderr().show_cursor().map_err(failure)?;
            if error.kind() == ErrorKind::Interrupted {
                low_level::raise(SIGINT).map_err(failure)?;
            }
            Err(failure(error))
        })
    }
}
