//! Stores refreshed OIDC tokens in the kubeconfig, and changes no other byte of it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use regex::Regex;
use serde_json::Value;

use super::kubeconfig::{Entry, parse};
use crate::source::api::ApiError;

pub(super) const ID_TOKEN: &str = "id-token";
pub(super) const REFRESH_TOKEN: &str = "refresh-token";
/// kubectl holds its lock for milliseconds.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) struct TokenStore<'a> {
    user: &'a Entry,
    /// Keeps other runs of this program from spending the same refresh token. kubectl's lock file
    /// is not held for that long, because a kill would leave it behind.
    _turn: File,
}

/// kubectl's lock: a file beside the kubeconfig.
struct Lock(PathBuf);

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl<'a> TokenStore<'a> {
    pub fn open(user: &'a Entry) -> Result<Self, ApiError> {
        if !user.file.is_file() {
            return Err(failure(user, "it is not a regular file"));
        }
        let file = File::open(&user.file).map_err(|error| failure(user, error))?;
        // On Windows it would shut out readers too. Without it, a refresh is as safe as kubectl's.
        if cfg!(unix) {
            let _ = file.lock();
        }
        Ok(Self { user, _turn: file })
    }

    /// The auth provider's settings, as the file has them now.
    pub fn settings(&self) -> Result<Value, ApiError> {
        let mut file = self.read().and_then(|text| parse_file(&text).ok_or_else(|| self.unsupported()))?;
        settings_in(&mut file, &self.user.name).map(Value::take).ok_or_else(|| self.unsupported())
    }

    /// Checks that `save` would work, so that a refresh token is not used if the new one cannot be stored.
    pub fn check_writable(&self) -> Result<(), ApiError> {
        self.prepare(Some("new.id"), Some("new.refresh")).map(drop)
    }

    /// Writes in place, like kubectl, which keeps the file's owner, mode and links.
    pub fn save(&self, id_token: Option<&str>, refresh_token: Option<&str>) -> Result<(), ApiError> {
        let (_lock, mut file, text) = self.prepare(id_token, refresh_token)?;
        let written = file.write_all(text.as_bytes()).and_then(|()| file.set_len(text.len() as u64));
        written.map_err(|error| failure(self.user, error))
    }

    fn prepare(
        &self,
        id_token: Option<&str>,
        refresh_token: Option<&str>,
    ) -> Result<(Lock, File, String), ApiError> {
        let lock = self.lock()?;
        let file =
            File::options().write(true).open(&self.user.file).map_err(|error| failure(self.user, error))?;
        let mut text = self.read()?;
        for (key, token) in [(ID_TOKEN, id_token), (REFRESH_TOKEN, refresh_token)] {
            if let Some(token) = token {
                text = with_setting(&text, &self.user.name, key, token).ok_or_else(|| self.unsupported())?;
            }
        }
        Ok((lock, file, text))
    }

    fn lock(&self) -> Result<Lock, ApiError> {
        let (path, started) = (self.user.file.with_added_extension("lock"), Instant::now());
        loop {
            match File::create_new(&path) {
                Ok(_) => return Ok(Lock(path)),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(failure(self.user, error));
                }
                Err(_) if started.elapsed() < LOCK_TIMEOUT => thread::sleep(Duration::from_millis(20)),
                Err(_) => {
                    let cause =
                        format!("the OIDC token has expired, and {} locks the kubeconfig", path.display());
                    return Err(ApiError::credentials(cause, "if no kubectl is running, delete that file"));
                }
            }
        }
    }

    fn read(&self) -> Result<String, ApiError> {
        fs::read_to_string(&self.user.file).map_err(|error| failure(self.user, error))
    }

    fn unsupported(&self) -> ApiError {
        failure(self.user, "the tokens are not written as plain values of that user")
    }
}

fn failure(user: &Entry, why: impl Display) -> ApiError {
    ApiError::credentials(
        format!(
            "the OIDC token has expired, and a new one cannot be stored in {}: {why}",
            user.file.display()
        ),
        "make the file and its folder writable, or let kubectl refresh the token with `kubectl version`",
    )
}

fn parse_file(text: &str) -> Option<Value> {
    parse(text.trim_start_matches(BYTE_ORDER_MARK)).ok()
}

fn settings_in<'a>(file: &'a mut Value, user: &str) -> Option<&'a mut Value> {
    let entry = file.get_mut("users")?.as_array_mut()?.iter_mut().find(|entry| entry["name"] == user)?;
    entry.pointer_mut("/user/auth-provider/config").filter(|settings| settings.is_object())
}

/// Tries each place where the setting could be, and keeps the edit that changes it and nothing else.
fn with_setting(text: &str, user: &str, key: &str, value: &str) -> Option<String> {
    let mut wanted = parse_file(text)?;
    settings_in(&mut wanted, user)?[key] = value.into();
    let value = Value::from(value);
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };

    let existing = format!(r#"{key}["']?[ \t]*:([ \t]*(?:[>|][-+]?\s+\S+|"[^"]*"|'[^']*'|[^\s,}}]*))"#);
    let (existing, neighbour) =
        (Regex::new(&existing).ok()?, Regex::new(&format!(r#"["']?{REFRESH_TOKEN}"#)).ok()?);
    let replacements =
        existing.captures_iter(text).filter_map(|found| Some((found.get(1)?.range(), format!(" {value}"))));
    let insertions = neighbour.find_iter(text).flat_map(|found| {
        let at = found.start();
        let indent = " ".repeat(text[..at].rsplit('\n').next().unwrap_or_default().len());
        [format!("{key}: {value}{newline}{indent}"), format!("\"{key}\": {value}, ")].map(|new| (at..at, new))
    });
    let mut edits =
        replacements.chain(insertions).map(|(at, new)| [&text[..at.start], &new, &text[at.end..]].concat());
    edits.find(|edited| parse_file(edited).as_ref() == Some(&wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_set_however_the_file_is_laid_out() {
        let block = "\u{feff}# mine\r\nusers:\r\n- name: me\r\n  user:\r\n    auth-provider:\r\n      config:\r\n        @\r\n";
        let flow = r#"{"users": [{"name": "me", "user": {"auth-provider": {"config": {@}}}}]}"#;
        for (file, before, after) in [
            (block, "id-token: old # note", r#"id-token: "new" # note"#),
            (block, "id-token:", r#"id-token: "new""#),
            (block, "id-token: >-\r\n          old", r#"id-token: "new""#),
            (block, "refresh-token: r", "id-token: \"new\"\r\n        refresh-token: r"),
            (flow, r#""id-token":"""#, r#""id-token": "new""#),
            (flow, r#""refresh-token": "r""#, r#""id-token": "new", "refresh-token": "r""#),
        ] {
            let edited = with_setting(&file.replace('@', before), "me", ID_TOKEN, "new");
            assert_eq!(edited, Some(file.replace('@', after)), "{before}");
        }
    }
}
