//! The command of this run, to be shown again.

use std::ffi::OsString;

use clap::{Arg, ArgMatches, CommandFactory, parser::ValueSource};

use super::{Arguments, normalised};
use crate::{report::Shell, sorting::Ordered, source::without_credentials};

/// The flags that a repeated command replaces, or whose values may be secret.
const LEFT_OUT: [&str; 6] = ["fetch-from", "output", "substitute", "token", "password", "helm-argument"];

/// With `more` words at its end, and without its format.
pub fn as_asked(more: &[String]) -> Option<String> {
    Shell::default().plugin(&[&repeated(std::env::args_os().collect())?, more].concat())
}

/// Goes by the parsed arguments, since a flag can be spelled in too many ways to find a secret among the words.
fn repeated(words: Vec<OsString>) -> Option<Vec<String>> {
    let mut command = Arguments::command();
    let matches = command.try_get_matches_from_mut(normalised(words)).ok()?;
    let (name, given) = matches.subcommand()?;
    let arguments = command.find_subcommand(name)?.get_arguments().filter(|argument| {
        given.value_source(argument.get_id().as_str()) == Some(ValueSource::CommandLine)
            && !argument.get_long().is_some_and(|long| LEFT_OUT.contains(&long))
    });
    let in_order = arguments.ordered_by_key(|argument| given.index_of(argument.get_id().as_str()));
    let words = in_order.flat_map(|argument| spelled(argument, given));
    Some(["placement".to_owned(), name.to_owned()].into_iter().chain(words).collect())
}

fn spelled(argument: &Arg, given: &ArgMatches) -> Vec<String> {
    let long = argument.get_long();
    let values = given.get_raw(argument.get_id().as_str()).into_iter().flatten().map(|value| {
        let value = value.to_string_lossy();
        // A server may be given without a scheme, and still with a password.
        if value.contains("://") || long == Some("server") {
            without_credentials(&value)
        } else {
            value.into()
        }
    });
    let Some(long) = long else { return values.collect() };
    let flag = argument.get_short().map_or_else(|| format!("--{long}"), |short| format!("-{short}"));
    if !argument.get_action().takes_values() {
        return vec![flag];
    }
    let with_value = |value: String| match argument.is_require_equals_set() || value.starts_with('-') {
        // This is how a flag whose value is optional reads when it is given none.
        true if argument.is_require_equals_set() && matches!(value.as_str(), "" | "true") => {
            vec![format!("--{long}")]
        }
        true => vec![format!("--{long}={value}")],
        false => vec![flag.clone(), value],
    };
    values.flat_map(with_value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_repeated_without_its_secrets_and_its_format() {
        for (typed, shown) in [
            ("explain web -n shop -o html --token t", "explain-pending web -n shop"),
            ("explain -As me:pw@localhost -ohtml", "explain-pending -A -s localhost"),
            ("--server=https://me:p/w@localhost audit", "audit -s https://localhost"),
            ("drain-simulate --each=zone --force", "drain-simulate --each=zone --force"),
            ("check-manifest --repo . --substitute A=b --output json", "check-manifest --repo ."),
        ] {
            let words = ["kubectl-placement"].into_iter().chain(typed.split(' ')).map(OsString::from);
            assert_eq!(repeated(words.collect()).unwrap()[1..].join(" "), shown);
        }
    }
}
