//! What is wrong with one value, and how to write it.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};

use super::Schema;
use crate::{findings::Code, manifest::Value, model::Quantity};

/// As lenient as Go's decoder.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);
const MAX_QUOTED_CHARACTERS: usize = 60;

pub struct Fault {
    pub code: Code,
    /// Follows the field's name.
    pub message: String,
    pub help: Option<String>,
}

/// Looks at the value itself, and not into it.
pub fn fault(schema: &Schema, value: &Value, is_secret: bool) -> Option<Fault> {
    let (code, wanted, help) = match (schema, value) {
        _ if !schema.fits(value) => (Code::WrongType, expected(schema), retype(schema, value)),
        (Schema::Int32 | Schema::IntOrString, Value::Int(number)) if i32::try_from(*number).is_err() => {
            (Code::NumberTooLarge, "a number that fits in 32 bits".into(), None)
        }
        (Schema::Quantity, Value::Text(text)) if !is_quantity(text) => (
            Code::InvalidQuantity,
            expected(schema),
            meant_quantity(text).map(|meant| format!("did you mean {meant}?")),
        ),
        (Schema::Time, Value::Text(text)) if decimals_of_time(text).is_none() => {
            (Code::InvalidTime, expected(schema), None)
        }
        (Schema::MicroTime, Value::Text(text)) if decimals_of_time(text) != Some(6) => {
            (Code::InvalidTime, expected(schema), None)
        }
        (Schema::Bytes, Value::Text(text)) if BASE64.decode(text.replace(['\r', '\n'], "")).is_err() => {
            let help =
                if is_secret { "encode it, or put it under stringData" } else { "encode it with base64" };
            let message = "is not valid base64".into();
            return Some(Fault { code: Code::InvalidBase64, message, help: Some(help.into()) });
        }
        _ => return None,
    };
    Some(Fault { code, message: format!("must be {wanted}, not {}", found(value, is_secret)), help })
}

fn expected(schema: &Schema) -> String {
    let words = match schema {
        Schema::Any => "anything",
        Schema::Bool => "true or false",
        Schema::Int32 | Schema::Int64 => "a whole number",
        Schema::Number => "a number",
        Schema::Text => "a string",
        Schema::IntOrString => "a whole number or a string",
        Schema::Quantity => "a quantity such as 250m, 1.5 or 512Mi",
        Schema::Time => "a time such as 2026-01-31T08:00:00Z",
        Schema::MicroTime => "a time such as 2026-01-31T08:00:00.000000Z",
        Schema::Bytes => "a base64 string",
        Schema::List(_) => "a list",
        Schema::Map(_) | Schema::Object(_) | Schema::Bundled(_) => "a mapping",
        Schema::Either(choices) => return choices.iter().map(expected).collect::<Vec<_>>().join(" or "),
        Schema::Lax(inner) => return expected(inner),
    };
    words.into()
}

fn found(value: &Value, is_secret: bool) -> String {
    match value {
        Value::Bool(value) if !is_secret => format!("the boolean {value}"),
        Value::Int(value) if !is_secret => format!("the number {value}"),
        Value::Float(value) if !is_secret => format!("the number {value:?}"),
        Value::Text(text) if !is_secret && text.len() <= MAX_QUOTED_CHARACTERS => {
            format!("the string {text:?}")
        }
        Value::Bool(_) => "a boolean".into(),
        Value::Int(_) | Value::Float(_) => "a number".into(),
        Value::Text(_) => "a string".into(),
        Value::List(_) => "a list".into(),
        Value::Map(_) | Value::Null | Value::Invalid => "a mapping".into(),
    }
}

fn retype(schema: &Schema, value: &Value) -> Option<String> {
    let takes_text = matches!(schema, Schema::Text | Schema::Bytes | Schema::IntOrString);
    let is_mapping = schema.fits(&Value::Map(Vec::new()));
    let help = match (schema, value) {
        (_, Value::Bool(_)) if takes_text => {
            "quote it: YAML reads true, false, yes, no, on, off, y and n as booleans"
        }
        (Schema::Text | Schema::Bytes, Value::Int(_) | Value::Float(_)) => "quote it",
        (Schema::Int32 | Schema::Int64, Value::Text(text)) if text.parse::<i64>().is_ok() => {
            "remove the quotes"
        }
        (Schema::Number, Value::Text(text)) if text.parse::<f64>().is_ok() => "remove the quotes",
        (Schema::Bool, Value::Text(text)) if text.to_lowercase().parse::<bool>().is_ok() => {
            "remove the quotes"
        }
        (Schema::List(item), _) if item.fits(value) => "start each item with \"- \"",
        (_, Value::List(items)) if is_mapping && items.iter().all(|item| !item.entries().is_empty()) => {
            "remove the \"- \" before its keys"
        }
        (_, Value::Text(text)) if is_mapping && text.contains([':', '=']) => {
            "write each entry as key: value, with a space after the colon"
        }
        (Schema::Text, Value::Map(entries)) if entries.iter().any(|entry| entry.key == "matchLabels") => {
            return None;
        }
        (Schema::Text, Value::Map(_)) => "if it is meant as text, quote it: \": \" and \"{\" start a mapping",
        _ => return None,
    };
    Some(help.into())
}

fn is_quantity(text: &str) -> bool {
    text.trim_matches(' ').parse::<Quantity>().is_ok()
}

/// Suggests a valid quantity for text such as `512MB`, `1 gi` or `2 cores`.
fn meant_quantity(text: &str) -> Option<String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let unit = unit.trim().to_uppercase();
    let unit = match unit.trim_end_matches('B').trim_end_matches('I') {
        size @ ("K" | "M" | "G" | "T" | "P") => format!("{size}i"),
        "CORE" | "CORES" | "CPU" | "VCPU" => String::new(),
        _ => return None,
    };
    number.parse::<f64>().is_ok().then(|| format!("{number}{unit}"))
}

/// How many decimals its seconds have, if it is a time. Go takes fewer forms than jiff does.
fn decimals_of_time(text: &str) -> Option<usize> {
    let has_form = |text: &str, form: &str| {
        text.len() == form.len()
            && text.bytes().zip(form.bytes()).all(|(c, f)| c == f || (f == b'0' && c.is_ascii_digit()))
    };
    // The hour alone may lack its leading zero.
    let text = if text.find(':') == Some(12) { &text.replacen('T', "T0", 1) } else { text };
    let (clock, rest) = text.split_at_checked(19)?;
    let (decimals, zone) = match rest.strip_prefix(['.', ',']) {
        Some(rest) => rest.split_at(rest.find(['Z', '+', '-']).filter(|digits| *digits > 0)?),
        None => ("", rest),
    };
    let is_time = has_form(clock, "0000-00-00T00:00:00")
        && clock.parse::<jiff::civil::DateTime>().is_ok()
        && decimals.bytes().all(|c| c.is_ascii_digit())
        && ["Z", "+00:00", "-00:00"].iter().any(|form| has_form(zone, form));
    is_time.then_some(decimals.len())
}
