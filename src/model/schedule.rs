//! Cron schedules, in the dialect of CronJobs and of Karpenter's budgets: no seconds, no `L`, no Sunday as 7.

use std::{iter, str::FromStr};

use jiff::{civil::Date, tz::TimeZone};

use super::Timestamp;

pub const SCHEDULE_SHORTHANDS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];

/// The 29th of February can be this far away.
const MAX_DAYS_BETWEEN_HITS: usize = 8 * 366;

struct Field {
    noun: &'static str,
    least: u64,
    most: u64,
    /// For the values from `least` on.
    names: &'static [&'static str],
}

const FIELDS: [Field; 5] = [
    Field { noun: "minute", least: 0, most: 59, names: &[] },
    Field { noun: "hour", least: 0, most: 23, names: &[] },
    Field { noun: "day of the month", least: 1, most: 31, names: &[] },
    Field {
        noun: "month",
        least: 1,
        most: 12,
        names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
    },
    Field {
        noun: "day of the week",
        least: 0,
        most: 6,
        names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
    },
];

/// Marks a field that is written as `*`.
const ANY: u64 = 1 << 63;

/// A bit for each value of each field.
pub struct Schedule([u64; 5]);

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text =
            SCHEDULE_SHORTHANDS.iter().find(|(short, _)| *short == text).map_or(text, |(_, long)| long);
        let count = text.split_whitespace().count();
        if count != FIELDS.len() {
            return Err(format!(
                "write five fields, not {count}: minute, hour, day of the month, month, day of the week"
            ));
        }
        let mut fields = [0; 5];
        for ((text, field), bits) in text.split_whitespace().zip(&FIELDS).zip(&mut fields) {
            for range in text.split(',').filter(|range| !range.is_empty()) {
                *bits |= field.range(range)?;
            }
        }
        Ok(Self(fields))
    }
}

impl Schedule {
    /// The last time that it was due, up to `now`, in UTC.
    pub fn last_hit(&self, now: Timestamp) -> Option<Timestamp> {
        let [minutes, hours, days, months, weekdays] = self.0;
        let has = |bits: u64, value: i8| bits >> value & 1 == 1;
        let is_due = |date: &Date| {
            let by_date = has(days, date.day());
            let by_weekday = has(weekdays, date.weekday().to_sunday_zero_offset());
            // Where both kinds of day are given, either is enough.
            has(months, date.month())
                && if (days | weekdays) & ANY == 0 { by_date || by_weekday } else { by_date && by_weekday }
        };
        let today = TimeZone::UTC.to_datetime(now).date();
        let dates = iter::successors(Some(today), |date| date.yesterday().ok()).take(MAX_DAYS_BETWEEN_HITS);
        let times = (0..24).rev().filter(|hour| has(hours, *hour)).flat_map(|hour| {
            (0..60).rev().filter(move |minute| has(minutes, *minute)).map(move |minute| (hour, minute))
        });
        let hits = dates.filter(is_due).flat_map(|date| {
            times.clone().filter_map(move |(hour, minute)| {
                TimeZone::UTC.to_timestamp(date.at(hour, minute, 0, 0)).ok()
            })
        });
        hits.into_iter().find(|hit| *hit <= now)
    }
}

impl Field {
    fn range(&self, text: &str) -> Result<u64, String> {
        let (range, step) = text.split_once('/').unwrap_or((text, "1"));
        let Some(step) = step.parse::<i64>().ok().filter(|step| *step > 0) else {
            return Err(format!("the step in {text:?} must be a number above 0"));
        };
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (least, most, mark) = match first {
            "*" | "?" => (self.least, self.most, if step == 1 { ANY } else { 0 }),
            _ if first == range && range != text => (self.value(first)?, self.most, 0),
            _ => (self.value(first)?, self.value(last)?, 0),
        };
        if least > most {
            return Err(format!("the range {range:?} runs backwards: split it in two"));
        }
        Ok((least..=most).step_by(step as usize).fold(mark, |bits, value| bits | 1 << value))
    }

    fn value(&self, text: &str) -> Result<u64, String> {
        let Self { noun, least, most, names } = self;
        let named = (*least..).zip(*names).find(|(_, name)| name.eq_ignore_ascii_case(text));
        let value = named.map(|(value, _)| value).or_else(|| text.parse().ok());
        value
            .filter(|value| (least..=most).contains(&value))
            .ok_or_else(|| format!("the {noun} must be from {least} to {most}, not {text:?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_last_hit() {
        // A Friday.
        let now = "2026-01-02T10:20:30Z".parse().unwrap();
        for (schedule, want) in [
            ("* * * * *", Some("2026-01-02T10:20:00Z")),
            ("5/25 9-17 * * mon-fri", Some("2026-01-02T10:05:00Z")),
            ("0 22 * * sat,sun", Some("2025-12-28T22:00:00Z")),
            ("0 0 15 * wed", Some("2025-12-31T00:00:00Z")),
            ("@monthly", Some("2026-01-01T00:00:00Z")),
            ("0 0 29 2 *", Some("2024-02-29T00:00:00Z")),
            ("0 0 30 2 *", None),
        ] {
            let hit = schedule.parse::<Schedule>().unwrap().last_hit(now);
            assert_eq!(hit.map(|time| time.to_string()).as_deref(), want, "{schedule}");
        }
    }
}
