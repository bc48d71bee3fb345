//! Nodes by pool and zone. Each is drawn once, and the script colours it from the legend that is chosen.

use horrorshow::{Render, owned_html};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{blocks::text, sections::Sections};
use crate::{
    cluster::{Cluster, NodeSet},
    escape::escaped,
    model::{INSTANCE_TYPE, Node, Ref, Text, ZONE},
    sorting::Ordered,
    words::short_names,
};

const MAX_COLOURINGS: usize = 200;
/// A zone has the same column in every pool. Further zones share these.
const MAX_COLUMNS: usize = 4;

pub struct NodeMap {
    title: &'static str,
    /// What it says of a node that no shade has.
    otherwise: &'static str,
    /// Sorted. A legend names nodes by their positions here.
    nodes: Vec<Tile>,
    colourings: Vec<(String, Option<Ref>, Vec<Entry>)>,
    left_out: usize,
    /// What every name ends in, and no tile shows.
    domain: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Tile {
    pool: String,
    zone: String,
    name: Text,
}

/// One way to colour the map.
pub struct Colouring<'a> {
    pub title: String,
    pub workload: Option<Ref>,
    /// Whose nodes the shades name.
    pub cluster: &'a Cluster,
    pub shades: Vec<Shade>,
}

pub struct Shade {
    pub tone: Tone,
    pub meaning: String,
    pub nodes: NodeSet,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Fits,
    /// By its rank, the nearest to fitting first.
    Barred(usize),
    /// From 0 to 3.
    Load(usize),
    Closed,
    /// The node is being drained, tainted or lost.
    Drained,
}

/// A line of a legend.
struct Entry {
    class: String,
    meaning: String,
    count: usize,
    /// Such as `0-4,7-7`.
    ranges: String,
}

impl Tone {
    fn class(self) -> String {
        match self {
            Self::Fits => "fits".into(),
            Self::Barred(rank) => format!("barred{}", rank.min(5)),
            Self::Load(level) => format!("load{level}"),
            Self::Closed => "closed".into(),
            Self::Drained => "drained".into(),
        }
    }
}

impl Tile {
    fn of(node: &Node) -> Self {
        let label = |key: &str| node.metadata.labels.get(key).map(|value| value.as_str());
        // The instance type stands in for the pool of a node that has none.
        let pool = node.pool().map(Text::as_str).or_else(|| label(INSTANCE_TYPE));
        let otherwise = if node.is_control_plane() { "control plane" } else { "no pool" };
        Self {
            pool: pool.unwrap_or(otherwise).into(),
            zone: label(ZONE).unwrap_or("no zone").into(),
            name: node.metadata.name.clone(),
        }
    }
}

impl NodeMap {
    /// None where there is nothing to draw.
    pub fn of<'a>(
        title: &'static str,
        otherwise: &'static str,
        mut colourings: impl ExactSizeIterator<Item = Colouring<'a>>,
    ) -> Option<Self> {
        let shown = colourings.by_ref().take(MAX_COLOURINGS).collect_vec();
        let clusters = shown.iter().map(|one| one.cluster).dedup_by(|a, b| std::ptr::eq(*a, *b));
        let nodes = clusters.flat_map(|cluster| cluster.all_nodes().iter().map(|node| cluster.node(node)));
        let nodes = nodes.unique_by(|node| node.metadata.name.clone());
        let nodes = nodes.map(|node| Tile::of(node)).ordered().collect_vec();
        let positions: FxHashMap<Text, usize> = nodes.iter().map(|tile| tile.name.clone()).zip(0..).collect();
        let domain = shown.first()?.cluster.node_domain().unwrap_or_default().to_owned();
        let legends = shown.into_iter().map(|Colouring { title, workload, cluster, shades }| {
            let entries = shades.into_iter().filter(|shade| !shade.nodes.is_empty()).map(|shade| {
                let at =
                    shade.nodes.iter().filter_map(|node| positions.get(cluster.node_name(node)).copied());
                let (class, count, ranges) = (shade.tone.class(), shade.nodes.len(), ranges(at));
                Entry { class, meaning: short_names::shortened(cluster, &shade.meaning), count, ranges }
            });
            (title, workload, entries.collect_vec())
        });
        let map = Self {
            title,
            otherwise,
            left_out: colourings.len(),
            colourings: legends.collect(),
            nodes,
            domain,
        };
        (!map.nodes.is_empty()).then_some(map)
    }

    pub(super) fn figure<'a>(&'a self, sections: &'a Sections) -> impl Render {
        let section = move |at: usize| {
            let workload = self.colourings[at].1.as_ref()?;
            let earlier =
                self.colourings[..at].iter().filter(|(_, other, _)| other.as_ref() == Some(workload)).count();
            Some(format!("s{}", sections.about(workload, earlier)?))
        };
        let choice = owned_html! {
            select(aria-label = "Colour the nodes by") {
                @ for (at, (title, ..)) in self.colourings.iter().enumerate() { option(data-section ?= section(at)) : escaped(title); }
            }
        };
        owned_html! {
            section(id = "map", data-otherwise = self.otherwise) {
                div(class = "tools") { h3 : self.title; : &choice; }
                : self.grid();
                p(id = "node", aria-live = "polite") : "Point at a node, or use the arrow keys on the map.";
                @ for (.., entries) in &self.colourings { : legend(entries); }
                @ if self.left_out > 0 { p : format!("The list leaves out {} more.", self.left_out); }
            }
        }
    }

    fn grid(&self) -> impl Render {
        let zones = self.nodes.iter().map(|tile| &tile.zone).ordered().dedup().collect_vec();
        let columns = format!("--columns:{}", zones.len().min(MAX_COLUMNS));
        let place = move |tiles: &[Tile]| {
            let column = zones.partition_point(|zone| **zone < tiles[0].zone) % MAX_COLUMNS;
            let names = tiles
                .iter()
                .map(|tile| tile.name.strip_suffix(self.domain.as_str()).unwrap_or(tile.name.as_str()));
            let names = names.map(escaped).collect_vec();
            let zone = format!("{} · {}", escaped(&tiles[0].zone), tiles.len());
            owned_html! {
                div(style = format!("--column:{column}")) {
                    small : &zone;
                    div(class = "tiles") { @ for name in &names { i(title = name) {} } }
                }
            }
        };
        owned_html! {
            div(class = "pools", tabindex = "0", role = "group", aria-label = "Nodes by pool and zone") {
                @ for pool in self.nodes.chunk_by(|a, b| a.pool == b.pool) {
                    div(class = "pool", style = &columns) {
                        b : escaped(&pool[0].pool);
                        @ for tiles in pool.chunk_by(|a, b| a.zone == b.zone) { : place(tiles); }
                    }
                }
            }
        }
    }
}

fn legend(entries: &[Entry]) -> impl Render {
    owned_html! {
        ul(class = "legend", hidden) {
            @ for entry in entries {
                li(data-nodes = &entry.ranges) {
                    i(class = &entry.class) {}
                    b : entry.count;
                    span : text(&entry.meaning);
                }
            }
        }
    }
}

fn ranges(positions: impl Iterator<Item = usize>) -> String {
    let sorted = positions.sorted_unstable().collect_vec();
    sorted.chunk_by(|a, b| a + 1 == *b).map(|run| format!("{}-{}", run[0], run[run.len() - 1])).join(",")
}
