//! Resource quantities, exact to the thousandth that the API server rounds them up to.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::format_smolstr;

use super::{Map, Text};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const GPU: &str = "nvidia.com/gpu";
pub const PODS: &str = "pods";

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
/// Kubernetes caps a quantity at the largest 64-bit integer.
const LARGEST: i128 = i64::MAX as i128 * 1000;

/// Keeps the text as written, so that a report can quote `512m` where `512Mi` was meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantity {
    milli: i128,
    text: Text,
}

pub type ResourceList = Map<Quantity>;

/// Whether a resource, or a quota's name for one, is measured in bytes.
pub fn is_bytes(resource: &str) -> bool {
    resource.ends_with(MEMORY) || resource.ends_with("storage") || resource.contains("hugepages-")
}

/// Thousandths in the scheduler's unit: millicores for cpu, whole units rounded up for the rest.
pub fn scheduler_units(resource: &str, milli: i128) -> i64 {
    let units = if resource == CPU { milli } else { (milli + 999).div_euclid(1000) };
    // Leaves room to add up every pod of a node without overflow.
    units.clamp(0, 1 << 52) as i64
}

impl Quantity {
    pub fn milli(&self) -> i128 {
        self.milli
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The shortest exact spelling of an amount.
    pub fn from_milli(resource: &str, milli: i128) -> Self {
        let whole = milli / 1000;
        let scaled = |base: i128, suffixes: [&str; 6]| {
            let power = (1..=6).rev().find(|power| whole % base.pow(*power) == 0)?;
            Some(format_smolstr!("{}{}", whole / base.pow(power), suffixes[power as usize - 1]))
        };
        let text = if milli % 1000 != 0 {
            format_smolstr!("{milli}m")
        } else {
            let spellings = [scaled(1024, BINARY), scaled(1000, DECIMAL)].into_iter().flatten();
            let shortest =
                spellings.filter(|_| is_bytes(resource) && whole != 0).min_by_key(|text| text.len());
            shortest.unwrap_or_else(|| format_smolstr!("{whole}"))
        };
        Self { milli, text }
    }

    /// As the API server spells it once it is stored: `1024Mi` is `1Gi`, and `0.5` is `500m`.
    pub fn canonical(&self) -> Text {
        let (base, suffixes): (i128, _) =
            if self.text.ends_with('i') { (1024, BINARY) } else { (1000, DECIMAL) };
        let whole = self.milli / 1000;
        let power = (1..=6).rev().find(|power| whole != 0 && whole % base.pow(*power) == 0);
        match power {
            _ if self.text.trim_end_matches(char::is_alphabetic).contains(['e', 'E']) => self.text.clone(),
            _ if self.milli % 1000 != 0 => format_smolstr!("{}m", self.milli),
            Some(power) => format_smolstr!("{}{}", whole / base.pow(power), suffixes[power as usize - 1]),
            None => format_smolstr!("{whole}"),
        }
    }

    /// What was probably meant by an amount whose suffix belongs to the other kind of resource.
    pub fn probably_meant(&self, resource: &str) -> Option<Self> {
        let number = self.text.trim_end_matches(char::is_alphabetic);
        let suffix = match &self.text[number.len()..] {
            "m" if is_bytes(resource) && self.milli < 1_000_000_000 => "Mi",
            "" if is_bytes(resource) && (1000..100_000_000).contains(&self.milli) => "Mi",
            "Mi" | "M" if resource == CPU => "m",
            "" if resource == CPU && self.milli >= 100_000 && self.milli % 50_000 == 0 => "m",
            "Gi" | "G" if resource == CPU => "",
            _ => return None,
        };
        format!("{number}{suffix}").parse().ok()
    }

    pub fn from_scheduler_units(resource: &str, units: i64) -> Self {
        Self::from_milli(resource, i128::from(units) * if resource == CPU { 1 } else { 1000 })
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a quantity such as 250m, 1.5 or 512Mi")]
pub struct NotAQuantity(Text);

/// A suffix as (power of two, power of ten).
fn scale(suffix: &str) -> Option<(u32, i64)> {
    let rank = |suffixes: [&str; 6]| suffixes.iter().position(|s| *s == suffix).map(|i| i as u32 + 1);
    match suffix {
        "" => Some((0, 0)),
        "m" => Some((0, -3)),
        "u" => Some((0, -6)),
        "n" => Some((0, -9)),
        _ => rank(BINARY)
            .map(|rank| (10 * rank, 0))
            .or_else(|| rank(DECIMAL).map(|rank| (0, 3 * i64::from(rank))))
            .or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()))),
    }
}

impl FromStr for Quantity {
    type Err = NotAQuantity;

    fn from_str(text: &str) -> Result<Self, NotAQuantity> {
        let bad = || NotAQuantity(text.into());
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.is_empty() || fraction.contains('.') {
            return Err(bad());
        }
        let (twos, tens) = scale(suffix).ok_or_else(bad)?;

        // Twenty digits times 2^60 still fit, and more without a binary suffix. Any further digit only rounds up.
        let full = 10_i128.pow(if twos == 0 { 30 } else { 19 });
        let (mut digits, mut tens, mut inexact) = (0_i128, tens + 3 - fraction.len() as i64, false);
        for digit in whole.bytes().chain(fraction.bytes()) {
            if digits < full {
                digits = digits * 10 + i128::from(digit - b'0');
            } else {
                tens += 1;
                inexact |= digit != b'0';
            }
        }
        let digits = (digits + i128::from(inexact)) << twos;
        let factor = u32::try_from(tens.abs()).ok().and_then(|power| 10_i128.checked_pow(power));
        let size = match factor {
            _ if digits == 0 => 0,
            Some(factor) if tens >= 0 => digits.saturating_mul(factor),
            Some(factor) => (digits - 1) / factor + 1,
            None if tens >= 0 => LARGEST,
            None => 1,
        };
        let sign = if text.starts_with('-') { -1 } else { 1 };
        Ok(Self { milli: sign * size.min(LARGEST), text: text.into() })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;

        impl de::Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.trim().parse().map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(TextOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn milli(text: &str) -> i128 {
        text.parse::<Quantity>().unwrap().milli()
    }

    #[test]
    fn parses_every_spelling_exactly() {
        for (text, want) in [
            ("0.1", 100),
            ("250m", 250),
            ("+1.5", 1500),
            ("-2", -2000),
            (".5", 500),
            ("5.", 5000),
            ("1e3", 1_000_000),
            ("1E-3", 1),
            ("1E", 10_i128.pow(21)),
            ("129M", 129_000_000_000),
            ("15.5Gi", 16_642_998_272_000),
            ("100u", 1),
            ("1001u", 2),
            ("1.0000000000000000000000000001", 1001),
            ("9007199254740993", 9_007_199_254_740_993_000),
            ("115292265752835158285m", 115_292_265_752_835_158_285),
            ("1e2000000000", LARGEST),
            ("1e-2000000000", 1),
            ("99999999999999999999999Ei", LARGEST),
        ] {
            assert_eq!(milli(text), want, "{text}");
        }
    }

    #[test]
    fn refuses_what_the_server_refuses() {
        for text in ["", "1 Gi", "1GB", "1K", "1gi", "1.2.3", "1e", "1e1.5", "--1", "lots"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_scheduler_rounds_bytes_up() {
        assert_eq!(scheduler_units(MEMORY, milli("512m")), 1);
        assert_eq!(scheduler_units(CPU, milli("512m")), 512);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_spelling_reads_back_the_same(units in 0_i128..1 << 30, shift in 0_u32..32, whole: bool) {
            let amount = (units << shift) * if whole { 1000 } else { 1 };
            for resource in [CPU, MEMORY] {
                prop_assert_eq!(milli(Quantity::from_milli(resource, amount).text()), amount);
            }
        }

        #[test]
        fn suffixes_agree(n in 0_u32..1_000_000) {
            prop_assert_eq!(milli(&format!("{n}Mi")), 1024 * milli(&format!("{n}Ki")));
            prop_assert_eq!(milli(&format!("{n}M")), milli(&format!("{n}e6")));
            prop_assert_eq!(milli(&format!("{n}m")), milli(&format!("{}.{:03}", n / 1000, n % 1000)));
        }

        #[test]
        fn any_text_is_refused_or_in_range(text in "[-+]?[0-9.]{0,45}[eEkKMGimnué]{0,2}-?[0-9]{0,12}") {
            if let Ok(quantity) = text.parse::<Quantity>() {
                prop_assert!(quantity.milli().abs() <= LARGEST);
            }
        }
    }

    #[test]
    fn fuzz_quantities() {
        let samples = ["250m", "1.5Gi", "-12e3", "+.5E-2", "9223372036854775807", "0.000001Ei", "100n"];
        let words =
            ["0", "1", "9", "000000000", ".", "-", "+", "e", "E", "i", "Ki", "Ei", "m", "k", "2147483647"];
        crate::fuzz::text(&samples, &words, |text| {
            let Ok(quantity) = text.parse::<Quantity>() else { return };
            for resource in [CPU, MEMORY] {
                assert_eq!(milli(Quantity::from_milli(resource, quantity.milli).text()), quantity.milli);
                assert!(scheduler_units(resource, quantity.milli) >= 0);
                assert_ne!(quantity.probably_meant(resource).as_ref(), Some(&quantity));
            }
            // Floating point is an independent, if rough, second opinion.
            let number = text.trim_end_matches(char::is_alphabetic);
            if let (Ok(rough), Some((twos, tens))) = (number.parse::<f64>(), scale(&text[number.len()..])) {
                let rough = rough.abs() * 2_f64.powi(twos as i32) * 10_f64.powi(tens as i32 + 3);
                let (rough, exact) = (rough.min(LARGEST as f64), quantity.milli.abs() as f64);
                assert!((exact - rough).abs() <= 1.0 + rough * 1e-12, "{exact} is not about {rough}");
            }
        });
    }
}
