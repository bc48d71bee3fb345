//! The command of this run, to be shown again.

use crate::{report::Shell, source::without_credentials};

/// The flags that a repeated command replaces, or whose values may be secret.
const LEFT_OUT: [&str; 7] =
    ["--fetch-from", "--output", "-o", "--substitute", "--token", "--password", "--helm-argument"];

/// With `more` words at its end, and without its format.
pub fn as_asked(more: &[String]) -> Option<String> {
    let mut words = vec!["placement".to_owned()];
    let mut given = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = given.next() {
        if LEFT_OUT.contains(&word.as_str()) {
            given.next();
        } else if !LEFT_OUT.contains(&word.split('=').next().unwrap_or_default()) && !word.starts_with("-o") {
            let follows_server = words.last().is_some_and(|flag| flag == "--server" || flag == "-s");
            words.push(match word.rsplit_once('@') {
                _ if word.contains("://") => without_credentials(&word),
                // A server may be given without a scheme, and still with a password.
                Some((_, host)) if follows_server => host.into(),
                Some((_, host)) if word.starts_with("--server=") || word.starts_with("-s") => {
                    format!("--server={host}")
                }
                _ => word,
            });
        }
    }
    Shell::default().plugin(&[&words, more].concat())
}
