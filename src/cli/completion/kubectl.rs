//! The protocol between kubectl and a plugin's `kubectl_complete-NAME` helper.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
};

use clap_complete::{engine, env::EnvCompleter};

const NO_SPACE: u8 = 2;
const NO_FILES: u8 = 4;

pub struct Kubectl;

impl EnvCompleter for Kubectl {
    fn name(&self) -> &'static str {
        "kubectl"
    }

    fn is(&self, name: &str) -> bool {
        name == self.name()
    }

    fn write_registration(
        &self,
        variable: &str,
        name: &str,
        _: &str,
        program: &str,
        to: &mut dyn Write,
    ) -> io::Result<()> {
        if cfg!(windows) {
            return write!(to, "@setlocal\r\n@set {variable}=kubectl\r\n@{program} -- {name} %*\r\n");
        }
        writeln!(to, "#!/bin/sh\n# kubectl runs this to complete the words after `kubectl placement`.")?;
        writeln!(to, "{variable}=kubectl exec {program} -- {name} \"$@\" 2>/dev/null")
    }

    fn write_complete(
        &self,
        command: &mut clap::Command,
        words: Vec<OsString>,
        folder: Option<&Path>,
        to: &mut dyn Write,
    ) -> io::Result<()> {
        let last = words.len() - 1;
        let typed = words[last].to_string_lossy().into_owned();
        let is_flag = typed.starts_with('-');
        // kubectl's scripts put the `--flag=` back themselves.
        let flag = typed.find('=').filter(|_| is_flag).map_or("", |at| &typed[..=at]);
        let mut all_go_on = None;
        for candidate in engine::complete(command, words, last, folder)? {
            let value = candidate.get_value().to_string_lossy();
            // As in kubectl, flags are offered only after a dash.
            if (value.starts_with('-') && !is_flag) || value.contains(char::is_control) {
                continue;
            }
            *all_go_on.get_or_insert(true) &= value.ends_with('/');
            write!(to, "{}", value.strip_prefix(flag).unwrap_or(&value))?;
            match candidate
                .get_help()
                .map(ToString::to_string)
                .as_deref()
                .and_then(|help| help.lines().next())
            {
                Some(help) => writeln!(to, "\t{help}")?,
                None => writeln!(to)?,
            }
        }
        writeln!(to, ":{}", if all_go_on == Some(true) { NO_FILES | NO_SPACE } else { NO_FILES })
    }
}
