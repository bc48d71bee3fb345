//! Runs the plugin in a real pseudo-terminal.

use std::io::{Read, Write};
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use pty_process::Size;
use pty_process::blocking::{Command, Pty};

use super::{
    Sandbox,
    sandbox::{PLUGIN, reset_signals},
    wait_for,
};

pub const ENTER: &str = "\r";
pub const ESCAPE: &str = "\x1b";
const CTRL_C: &str = "\x03";

pub struct Terminal {
    pty: Arc<Pty>,
    child: Child,
    written: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
    /// How much had been written when a key was last pressed.
    seen: usize,
}

/// How a run in a terminal ended.
#[derive(Debug)]
pub struct Ended {
    pub status: ExitStatus,
    /// All that was written, escape sequences included.
    pub transcript: String,
}

impl Sandbox {
    /// Starts the plugin with all three streams on a terminal of 40 rows and 120 columns.
    pub fn in_terminal(&self, arguments: &str) -> Terminal {
        let pty = Arc::new(Pty::new().unwrap());
        let pts = pty.pts().unwrap();
        pty.resize(Size::new(40, 120)).unwrap();
        reset_signals();
        let child = Command::new(PLUGIN)
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.file(""))
            .env_clear()
            .envs([("HOME", self.file("")), ("KUBECONFIG", self.file("kubeconfig"))])
            .envs([("TERM", "xterm"), ("NO_COLOR", "1")])
            .spawn(&pts)
            .unwrap();
        let written = Arc::<Mutex<Vec<u8>>>::default();
        let (source, sink) = (pty.clone(), written.clone());
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = (&*source).read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Terminal { pty, child, written, reader, seen: 0 }
    }
}

impl Terminal {
    /// Waits until the phrase has been written since the last key.
    #[track_caller]
    pub fn shows(self, phrase: &str) -> Self {
        wait_for(phrase, || {
            let fresh = String::from_utf8_lossy(&self.written.lock().unwrap()[self.seen..]).into_owned();
            if fresh.contains(phrase) { Ok(()) } else { Err(format!("{fresh:?}")) }
        });
        self
    }

    pub fn press(mut self, keys: &str) -> Self {
        self.seen = self.written.lock().unwrap().len();
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Presses Ctrl-C until the plugin ends: one that comes while a list is being drawn is not read as a key.
    #[track_caller]
    pub fn interrupt(self) -> Ended {
        self.end_while_pressing(CTRL_C)
    }

    #[track_caller]
    pub fn ends(self) -> Ended {
        self.end_while_pressing("")
    }

    #[track_caller]
    fn end_while_pressing(mut self, keys: &str) -> Ended {
        let status = wait_for("the plugin to end", || {
            // This fails once the plugin has closed the terminal.
            let _ = (&*self.pty).write_all(keys.as_bytes());
            self.child.try_wait().unwrap().ok_or_else(|| "it still runs".to_owned())
        });
        self.reader.join().unwrap();
        Ended { status, transcript: String::from_utf8_lossy(&self.written.lock().unwrap()).into_owned() }
    }
}

impl Ended {
    pub fn cursor_is_visible(&self) -> bool {
        self.transcript.rfind("\x1b[?25h") >= self.transcript.rfind("\x1b[?25l")
    }

    /// What was written after the last list was closed.
    pub fn after_the_lists(&self) -> &str {
        self.transcript.rsplit("\x1b[?25h").next().unwrap_or_default()
    }
}
