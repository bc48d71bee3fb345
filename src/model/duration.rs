//! Durations as Go writes them.

use std::time::Duration;

/// Parses a duration in Go's syntax, such as `1h30m` or `500ms`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match text.parse::<kube::core::Duration>() {
        Ok(duration) if duration.is_negative() => Err("a duration cannot be negative".into()),
        // The library reads an empty string as zero; Go does not.
        Ok(duration) if text.contains(|c: char| c.is_ascii_digit()) => Ok(duration.into()),
        _ => Err("expected a duration with a unit, such as 30s, 5m or 1h30m".into()),
    }
}
