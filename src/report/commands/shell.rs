//! Writes one call of kubectl for a POSIX shell.

use serde::Serialize;

use crate::{escape, model::Ref};

/// The connection flags that the user gave, which a command repeats so that it reaches the same cluster.
#[derive(Clone, Debug, Default)]
pub struct Shell {
    flags: Vec<String>,
    /// What only this plugin understands, such as `--snapshot`.
    own_flags: Vec<String>,
}

impl Shell {
    /// From the flags' long names and their values.
    pub fn new<'a>(flags: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        Self {
            flags: flags.into_iter().map(|(name, value)| format!("--{name}={value}")).collect(),
            own_flags: Vec::new(),
        }
    }

    pub fn with_own_flags(self, own_flags: Vec<String>) -> Self {
        Self { own_flags, ..self }
    }

    /// Another question to this plugin, about the same cluster.
    pub fn placement(&self, arguments: &[&str]) -> Option<String> {
        let words = ["placement"].into_iter().chain(arguments.iter().copied());
        self.plugin(&words.chain(self.own_flags.iter().map(String::as_str)).collect::<Vec<_>>())
    }

    /// kubectl takes no flag before the name of a plugin.
    pub fn plugin(&self, arguments: &[impl AsRef<str>]) -> Option<String> {
        let words = arguments.iter().map(AsRef::as_ref).chain(self.flags.iter().map(String::as_str));
        Some(format!("kubectl {}", words.map(escape::shell_word).collect::<Option<Vec<_>>>()?.join(" ")))
    }

    /// None if a word cannot be both shown safely and passed on unchanged. No valid name is like that.
    pub fn kubectl(&self, namespace: &str, arguments: &[impl AsRef<str>]) -> Option<String> {
        let namespace = if namespace.is_empty() { &[][..] } else { &["-n", namespace] };
        let flags = self.flags.iter().map(String::as_str).chain(namespace.iter().copied());
        let words = flags.chain(arguments.iter().map(AsRef::as_ref)).map(escape::shell_word);
        Some(format!("kubectl {}", words.collect::<Option<Vec<_>>>()?.join(" ")))
    }
}

/// JSON on one line, in which all that would steer a terminal is an escape.
pub(super) fn json(value: &impl Serialize) -> String {
    escape::serialized(&serde_json::to_string(value).expect("keys are strings"))
}

/// `deployment/web`, which kubectl takes for neither a flag nor a list, whatever the name.
pub(super) fn subject(target: &Ref) -> String {
    crate::words::typed_name(target)
}
