//! The shapes that names, labels and addresses must have.

use std::net::{IpAddr, Ipv4Addr};

use crate::{findings::Code, model::is_extended};

/// A shape of text, with the words to report a mismatch.
#[derive(Clone, Copy)]
pub struct Format {
    pub code: Code,
    /// Completes "… is not a valid".
    pub noun: &'static str,
    pub help: &'static str,
    /// In bytes.
    pub longest: usize,
    pub shape: fn(&str) -> bool,
}

impl Format {
    pub fn matches(self, text: &str) -> bool {
        text.len() <= self.longest && (self.shape)(text)
    }
}

pub const CONTROLLER_NAME: Format = Format {
    noun: "controller name",
    help: "write a domain and a path, such as example.com/controller",
    longest: 250,
    shape: |text| {
        text.split_once('/').is_some_and(|(domain, path)| {
            DNS_SUBDOMAIN.matches(domain)
                && !path.is_empty()
                && path.bytes().all(|b| is_word_byte(b) || b"/~%!$&'()*+,;=:".contains(&b))
        })
    },
    ..DNS_SUBDOMAIN
};

pub const DNS_LABEL: Format = Format {
    code: Code::InvalidName,
    noun: "name",
    help: "use lowercase letters, digits and '-', with a letter or digit at each end",
    longest: 63,
    shape: is_label,
};

pub const DNS_SUBDOMAIN: Format = Format {
    help: "use lowercase letters, digits, '-' and '.', with a letter or digit at each end and around each '.'",
    longest: 253,
    shape: |text| text.split('.').all(is_label),
    ..DNS_LABEL
};

/// An RFC 1035 label.
pub const SERVICE_NAME: Format = Format {
    help: "use lowercase letters, digits and '-', starting with a letter and ending with a letter or digit",
    shape: |text| is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase()),
    ..DNS_LABEL
};

pub const PATH_SEGMENT: Format = Format {
    help: "a name cannot contain '/' or '%', nor be '.' or '..'",
    longest: usize::MAX,
    shape: |text| !matches!(text, "." | "..") && !text.contains(['/', '%']),
    ..DNS_LABEL
};

pub const QUALIFIED_NAME: Format = Format {
    help: "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end, \
           after an optional lowercase prefix such as example.com/",
    longest: 253 + 1 + 63,
    shape: |text| match text.split_once('/') {
        Some((prefix, name)) => DNS_SUBDOMAIN.matches(prefix) && is_word(name),
        None => is_word(text),
    },
    ..DNS_LABEL
};

pub const LABEL_KEY: Format = Format { code: Code::InvalidLabel, noun: "label key", ..QUALIFIED_NAME };

pub const LABEL_VALUE: Format = Format {
    code: Code::InvalidLabel,
    noun: "label value",
    help: "use letters, digits, '-', '_' and '.', with a letter or digit at each end",
    longest: 63,
    shape: |text| text.is_empty() || is_word(text),
};

/// A key of a ConfigMap or a Secret.
pub const CONFIG_KEY: Format = Format {
    code: Code::InvalidKey,
    noun: "key",
    help: "use letters, digits, '-', '_' and '.', and do not start with '..'",
    longest: 253,
    shape: |text| !matches!(text, "" | ".") && !text.starts_with("..") && text.bytes().all(is_word_byte),
};

pub const PORT_NAME: Format = Format {
    code: Code::InvalidPort,
    noun: "port name",
    help: "use lowercase letters, digits and single '-' between them, with at least one letter; \
           write a port number without quotes",
    longest: 15,
    shape: |text| is_label(text) && !text.contains("--") && text.bytes().any(|b| b.is_ascii_lowercase()),
};

pub const IDENTIFIER: Format = Format {
    noun: "identifier",
    help: "use letters, digits and '_', and do not start with a digit",
    longest: usize::MAX,
    shape: |text| {
        text.starts_with(|c: char| !c.is_ascii_digit())
            && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
    },
    ..DNS_LABEL
};

pub const DRIVER_NAME: Format = Format {
    noun: "driver name",
    longest: 63,
    shape: |text| DNS_SUBDOMAIN.matches(&text.to_lowercase()),
    ..DNS_SUBDOMAIN
};

pub const CONTAINER_RESOURCE: Format = Format {
    code: Code::InvalidResource,
    noun: "resource for a container",
    help: "use cpu, memory, ephemeral-storage, hugepages-SIZE or a name such as nvidia.com/gpu",
    shape: |name| {
        matches!(name, "cpu" | "memory" | "ephemeral-storage")
            || (QUALIFIED_NAME.matches(name)
                && if name.contains('/') {
                    is_extended(name) || name.contains("kubernetes.io/")
                } else {
                    name.starts_with("hugepages-")
                })
    },
    ..QUALIFIED_NAME
};

pub const IP: Format = Format {
    code: Code::InvalidAddress,
    noun: "IP address",
    help: "write an address such as 10.9.8.7 or 2001:db8::1",
    longest: usize::MAX,
    shape: |text| ip(text).is_some(),
};

pub const CIDR: Format = Format {
    noun: "CIDR",
    help: "write an address and a prefix length, such as 10.9.8.0/24 or 2001:db8::/64",
    shape: |text| cidr(text).is_some(),
    ..IP
};

fn is_label(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

fn is_word(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.bytes().all(is_word_byte)
}

/// Digits alone: no sign and no space.
pub fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|b| b.is_ascii_digit()).then(|| text.parse().ok())?
}

/// Allows leading zeros in IPv4, as the API server's older fields do.
pub fn ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| {
        let octets: Vec<u8> = text.split('.').map(number).collect::<Option<_>>()?;
        Some(Ipv4Addr::from(<[u8; 4]>::try_from(octets).ok()?).into())
    })
}

/// An address and its prefix length.
pub fn cidr(text: &str) -> Option<(IpAddr, u8)> {
    let (address, length) = text.split_once('/')?;
    let (address, length) = (ip(address)?, number(length)?);
    (length <= if address.is_ipv4() { 32 } else { 128 }).then_some((address, length))
}

pub fn percent(text: &str) -> Option<i64> {
    number(text.strip_suffix('%')?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_tells_near_twins_apart() {
        for (format, good, bad) in [
            (DNS_LABEL, &["a", "0-a"][..], &["", "A", "a.b", "a-", "a_b", "é"][..]),
            (DNS_SUBDOMAIN, &["a.b-c"], &["a..b", "a.-b", ".a"]),
            (SERVICE_NAME, &["a1"], &["1a"]),
            (PATH_SEGMENT, &["system:A b"], &["..", "a/b", "5%"]),
            (QUALIFIED_NAME, &["A_b", "x.io/A"], &["", "/a", "a/", "a/b/c", "X.io/a"]),
            (LABEL_VALUE, &["", "v1.2_B"], &["a b", "1.0+2", "-a"]),
            (CONFIG_KEY, &[".env", "a..b"], &["", ".", "..a", "a/b"]),
            (PORT_NAME, &["h2c", "9-a"], &["80", "a--b", "sixteen-letters1"]),
            (IP, &["::1", "010.0.0.1"], &["1.2.3", "1.2.3.256", "+1.2.3.4"]),
            (CIDR, &["10.0.0.1/8", "::/128"], &["10.0.0.0", "10.0.0.0/33"]),
        ] {
            good.iter().for_each(|text| assert!(format.matches(text), "{text}"));
            bad.iter().for_each(|text| assert!(!format.matches(text), "{text}"));
        }
    }
}
