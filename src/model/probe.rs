//! The kubelet's message for a failed probe, which can quote the probe's command, its address and its output.

use serde::{Deserialize, Deserializer};
use smol_str::format_smolstr;

use super::Text;

/// What a message may contain, and the words that stand for it.
const CAUSES: [(&str, &str); 5] = [
    ("connection refused", "connection refused"),
    ("connection reset", "connection reset"),
    ("deadline exceeded", "timed out"),
    ("i/o timeout", "timed out"),
    ("timed out", "timed out"),
];

/// The kind of probe that a message is about.
pub(super) fn named_by(message: &str) -> Option<&'static str> {
    let is_named = |probe: &&str| message.strip_prefix(probe).is_some_and(|rest| rest.starts_with(" probe "));
    ["Readiness", "Liveness", "Startup"].into_iter().find(is_named)
}

/// Keeps of a probe's failure only which probe it was, and an HTTP status or one of `CAUSES`.
pub(super) fn without_output<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
    let message = Text::deserialize(deserializer)?;
    let Some(probe) = named_by(&message) else { return Ok(message) };
    let status = message.split_once("statuscode: ").and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
    let cause = CAUSES.into_iter().find(|(sign, _)| message.contains(sign));
    Ok(match (status, cause) {
        (Some(status), _) => format_smolstr!("{probe} probe failed with statuscode: {status}"),
        (None, Some((_, cause))) => format_smolstr!("{probe} probe failed: {cause}"),
        (None, None) => format_smolstr!("{probe} probe failed"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_a_probe_but_its_cause_is_kept() {
        let kept = |message: &str| without_output(serde_json::Value::from(message)).unwrap();
        for (message, want) in [
            (
                "Readiness probe failed: HTTP probe failed with statuscode: 503",
                "Readiness probe failed with statuscode: 503",
            ),
            (
                "Liveness probe failed: Get \"http://10.0.0.1/?key=k\": connection refused",
                "Liveness probe failed: connection refused",
            ),
            ("Startup probe errored: command \"mysql -pk\" timed out", "Startup probe failed: timed out"),
            ("Readiness probe failed: the password k is wrong", "Readiness probe failed"),
            ("Pulling image", "Pulling image"),
        ] {
            assert_eq!(kept(message), want);
            assert_eq!(kept(want), want, "a saved snapshot reads the same");
        }
    }
}
