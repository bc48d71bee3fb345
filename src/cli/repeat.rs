//! The command of this run, to be shown again.

use crate::{report::Shell, source::without_credentials};

/// The flags that a repeated command replaces, or whose values may be secret.
const LEFT_OUT: [&str; 6] = ["--fetch-from", "--output", "-o", "--substitute", "--token", "--helm-argument"];

/// With `more` words at its end, and without its format.
pub fn as_asked(more: &[String]) -> Option<String> {
    let mut words = vec!["placement".to_owned()];
    let mut given = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = given.next() {
        if LEFT_OUT.contains(&word.as_str()) {
            given.next();
        } else if !LEFT_OUT.contains(&word.split('=').next().unwrap_or_default()) {
            words.push(if word.contains("://") { without_credentials(&word) } else { word });
        }
    }
    Shell::default().plugin(&[&words, more].concat())
}
