//! Gives a scalar the type that kubectl gives it, which follows YAML 1.1.

use base64::{Engine, engine::general_purpose::STANDARD};
use libyaml_safer::ScalarStyle;

use crate::manifest::Value;

pub fn scalar(text: &str, style: ScalarStyle, tag: Option<&str>) -> Value {
    match tag.map(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
        None if style == ScalarStyle::Plain => {}
        Some(Some("int" | "float" | "bool" | "null")) => {}
        Some(Some("binary")) => {
            let decoded = STANDARD.decode(text.replace(['\r', '\n'], ""));
            return Value::Text(decoded.map_or(text.into(), |bytes| String::from_utf8_lossy(&bytes).into()));
        }
        _ => return Value::Text(text.into()),
    }
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        _ => number(text).unwrap_or_else(|| Value::Text(text.into())),
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let plain = if text.starts_with('.') { text.into() } else { text.replace('_', "") };
    let digits = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    let prefixes = [("0x", 16), ("0X", 16), ("0o", 8), ("0O", 8), ("0b", 2), ("0B", 2), ("0", 8)];
    let (body, radix) = prefixes
        .iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, *radix)))
        .unwrap_or((digits, 10));
    if let Some(size) = i64::from_str_radix(body, radix).ok().filter(|_| !body.starts_with(['+', '-'])) {
        return Some(Value::Int(if plain.starts_with('-') { -size } else { size }));
    }
    let float: f64 = plain.parse().ok().filter(|float: &f64| float.is_finite())?;
    // On its way through JSON, a whole number loses its point.
    Some(if float.fract() == 0.0 && float.abs() < 9e18 {
        Value::Int(float as i64)
    } else {
        Value::Float(float)
    })
}
