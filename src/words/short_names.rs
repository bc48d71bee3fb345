//! Takes the domain that all nodes share off their names, in prose only.

use itertools::Itertools;

use crate::{cluster::Cluster, escape::BREAK};

/// A line with one of these is a command, or compares a name letter by letter.
const VERBATIM: [&str; 5] = ["kubectl ", "hostname=", "hostname in", "nodeName", "wants node "];

pub fn shortened(cluster: &Cluster, text: &str) -> String {
    cluster.node_domain().map_or_else(|| text.into(), |domain| without(domain, cluster, text))
}

fn without(domain: &str, cluster: &Cluster, text: &str) -> String {
    let word = |word: &str| {
        let name = word.trim_matches(|c: char| !c.is_alphanumeric());
        cluster
            .short_node_name(name, domain)
            .map_or_else(|| word.into(), |short| word.replacen(name, short, 1))
    };
    let line = |line: &str| match VERBATIM.iter().any(|sign| line.contains(sign)) {
        true => line.to_owned(),
        false => line.split(' ').map(word).join(" "),
    };
    text.split(BREAK.as_str()).map(line).join(BREAK.as_str())
}
