//! Takes the domain that all nodes share off their names, in prose only.

use itertools::Itertools;

use super::document::{Block, Document};
use crate::{cluster::Cluster, escape::BREAK};

/// A line with one of these is a command, or compares a name letter by letter.
const VERBATIM: [&str; 5] = ["kubectl ", "hostname=", "hostname in", "nodeName", "wants node "];

pub(super) fn shortened(cluster: &Cluster, text: &str) -> String {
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

impl Document {
    pub(super) fn shorten_node_names(&mut self, cluster: &Cluster) {
        let Some(domain) = cluster.node_domain() else { return };
        let shorten = |text: &mut String| {
            if text.contains(domain) {
                *text = without(domain, cluster, text);
            }
        };
        for block in &mut self.0 {
            match block {
                Block::Headline(_, text) | Block::Paragraph(text) => shorten(text),
                Block::Table { rows, .. } => rows.iter_mut().flatten().for_each(shorten),
                Block::Steps(_, steps) => steps.iter_mut().for_each(|step| shorten(&mut step.text)),
                _ => {}
            }
        }
    }
}
