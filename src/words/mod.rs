//! Sentences for what the rules and the simulation return. Findings and every output format share them.

mod devices;
mod differences;
mod eviction;
pub mod intended_nodes;
mod keeps;
pub mod kueue;
mod new_nodes;
pub mod node_setup;
mod operators;
pub mod policy;
mod pools;
mod reason;
mod refusal;
mod rejection;
mod resources;
mod scale_up;
mod schedulers;
pub mod short_names;
mod stuck;
mod unsupported;
mod volumes;
mod waiting;

pub use devices::{admin_access, device_gap};
pub use differences::{difference, mutation_behind};
pub use eviction::Evicting;
use itertools::Itertools;
pub use keeps::{keeps, last_to_reach};
pub use new_nodes::{CLOUD_MAY_REFUSE, MoreNodes, copies_of, more_nodes, more_nodes_by_pool};
pub use operators::intervention;
pub use pools::{doubt, doubt_among, pool_name};
pub use reason::{blocker, blockers, gates, group_text};
pub use refusal::{dead_webhook, quota_name, refusal, terminating_namespace};
pub use resources::{room, units};
pub use scale_up::{ScaleUpData, halted_pool, scale_up_text};
pub use schedulers::{fargate_limit, group_and_queue, held_back, no_scheduler, scored_by};
use serde::Serialize;
pub use stuck::{
    partial_outage, stuck_blockers, stuck_detail, stuck_scale_up, stuck_text, why_old_pods_stay,
};
pub use waiting::{node_trouble, waiting, waiting_in_brief};

use crate::{
    cluster::{Cluster, NodeSet},
    escape::{self, BREAK},
    manifest::advice::wrong_unit,
    model::{CPU, ContainerSlot, Kind, Node, Pod, Quantity, Ref, Text, Timestamp, ZONE, is_bytes},
};

/// For a namespace that turns out to be empty.
pub const OTHER_NAMESPACES: &str = "-n chooses another namespace, and -A looks in all.";

/// One thing in the way, and what to blame for it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Blocker {
    /// The Kubernetes plugin that objects.
    pub rule: &'static str,
    pub message: String,
    pub objects: Vec<Ref>,
    /// The pod's field at issue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<Ref>,
    /// What the message says was meant, where an amount has the wrong unit.
    #[serde(skip)]
    pub meant: Option<Quantity>,
}

impl Blocker {
    pub fn new(rule: &'static str, message: impl Into<String>) -> Self {
        Self { rule, message: message.into(), objects: Vec::new(), path: None, managed_by: None, meant: None }
    }

    pub fn blaming(mut self, objects: impl IntoIterator<Item = Ref>) -> Self {
        self.objects.extend(objects);
        self
    }

    pub fn at(self, path: impl Into<String>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// The message, and who else has a say.
    pub fn text(&self) -> String {
        let managed =
            self.managed_by.as_ref().map(|operator| format!("{BREAK}managed by {}", typed_name(operator)));
        format!("{}{}", self.message, managed.unwrap_or_default())
    }
}

pub fn first_line(text: &str) -> String {
    escape::lines(text).next().unwrap_or_default().into()
}

/// With a capital and, unless it ends in a list, a full stop.
pub fn sentence(words: &str) -> String {
    let mut letters = words.chars();
    let stop = if words.contains(BREAK.as_str()) { "" } else { "." };
    letters
        .next()
        .map(|first| format!("{}{}{stop}", first.to_uppercase(), letters.as_str()))
        .unwrap_or_default()
}

/// The most that a table's column gives to a list of nodes.
pub const MAX_NAMES_WIDTH: usize = 22;

/// How many of these nodes' names fit a table's column.
pub fn names_in_column(cluster: &Cluster, nodes: &NodeSet) -> usize {
    (MAX_NAMES_WIDTH / nodes.first().map_or(1, |node| cluster.node_name(node).len() + 2)).max(1)
}

/// As many names as fit a table's column, or all.
pub fn node_names(cluster: &Cluster, nodes: &NodeSet, all: bool) -> String {
    let names = nodes.iter().map(|node| cluster.node_name(node));
    truncated_list(names, if all { usize::MAX } else { names_in_column(cluster, nodes) })
}

/// `1 pod`, `2 pods`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The first few items, then how many more there are: `a, b and 3 more`.
pub fn truncated_list<T: std::fmt::Display>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    // This is compiled once for each type of item, rather than for each of a hundred callers.
    fn list<T: std::fmt::Display>(items: &mut dyn Iterator<Item = T>, limit: usize) -> String {
        let shown = items.take(limit).join(", ");
        match (items.next(), items.count()) {
            (None, _) => shown,
            (Some(last), 0) => format!("{shown}, {last}"),
            (Some(_), rest) => format!("{shown} and {} more", rest + 1),
        }
    }
    list(&mut items.into_iter(), limit)
}

/// `a`, `a and b`, or `a, b and c`.
pub fn joined(parts: impl IntoIterator<Item = impl std::fmt::Display>, conjunction: &str) -> String {
    match &parts.into_iter().map(|part| part.to_string()).collect_vec()[..] {
        [first @ .., last] if !first.is_empty() => format!("{} {conjunction} {last}", first.join(", ")),
        only => only.concat(),
    }
}

/// Several nodes by their pool and zone, where they share those, and else by name.
pub fn place_of(cluster: &Cluster, nodes: &NodeSet) -> String {
    let shared = |of: fn(&Node) -> Option<&Text>| {
        nodes.iter().map(|node| of(cluster.node(node))).all_equal_value().ok().flatten()
    };
    let zone = shared(|node| node.metadata.labels.get(ZONE)).map(|zone| format!(" in {zone}"));
    match (nodes.len(), shared(Node::pool), zone) {
        (0..=2, ..) | (_, None, None) => node_names(cluster, nodes, false),
        (n, pool, zone) => format!(
            "{n} nodes{}{}",
            pool.map(|pool| format!(" of pool {pool}")).unwrap_or_default(),
            zone.unwrap_or_default()
        ),
    }
}

/// An object as kubectl names it: `deployment/web`.
pub fn typed_name(object: &Ref) -> String {
    format!("{}/{}", object.kind.to_lowercase(), object.name)
}

/// An object's name, with its namespace where the report spans several.
pub fn title(spans_namespaces: bool, object: &Ref) -> String {
    if spans_namespaces {
        format!("{} in {}", typed_name(object), object.namespace)
    } else {
        typed_name(object)
    }
}

/// `shop/web-1`, or `web-1` to a reader who is looking at namespace `home`.
pub fn name_from(home: &str, object: &Ref) -> String {
    match object.namespace.as_str() {
        namespace if namespace.is_empty() || namespace == home => object.name.to_string(),
        namespace => format!("{namespace}/{}", object.name),
    }
}

/// What a pod's replicas are summed under. A mirror pod stands for itself.
pub fn workload_of(cluster: &Cluster, pod: &Pod) -> Ref {
    let owner = cluster.top_owner(&pod.metadata).filter(|owner| owner.known_kind() != Some(Kind::Node));
    owner.unwrap_or_else(|| pod.metadata.reference())
}

/// A few pods by their workloads: `shop/web, shop/db and 2 more`.
pub fn workload_names<'a>(cluster: &Cluster, pods: impl IntoIterator<Item = &'a Pod>) -> String {
    let workloads = pods.into_iter().map(|pod| workload_of(cluster, pod)).unique();
    truncated_list(workloads.map(|workload| name_from("", &workload)), 3)
}

/// Thousandths of a resource for a person to read: exact where that is short, else bytes to a tenth.
pub fn amount(resource: &str, milli: i128) -> String {
    let exact = Quantity::from_milli(resource, milli).to_string();
    if is_cpu(resource) && milli > 1000 && milli % 10 == 0 {
        return format!("{}.{:02}", milli / 1000, milli % 1000 / 10)
            .trim_end_matches('0')
            .trim_end_matches('.')
            .into();
    } else if !is_bytes(resource) || exact.len() <= 6 {
        return exact;
    }
    let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
    let unit = units.into_iter().find(|(shift, _)| (milli / 1000) >> shift > 0);
    unit.map_or(exact, |(shift, suffix)| {
        let tenths = (milli / 100) >> shift;
        format!("{}.{}{suffix}", tenths / 10, tenths % 10)
    })
}

fn is_cpu(resource: &str) -> bool {
    resource.rsplit('.').next() == Some(CPU)
}

/// An amount that is free or freed, rounded down to a tenth of a cpu or of a gibibyte.
pub fn roughly(resource: &str, milli: i128) -> String {
    const GIBIBYTE: i128 = 1000 << 30;
    match milli {
        1000.. if is_cpu(resource) => amount(resource, milli / 100 * 100),
        GIBIBYTE.. if is_bytes(resource) && milli % GIBIBYTE != 0 => {
            let tenths = milli * 10 / GIBIBYTE;
            format!("{}.{}", tenths / 10, tenths % 10).trim_end_matches(".0").to_owned() + "Gi"
        }
        _ => amount(resource, milli),
    }
}

/// A length of time in its largest unit, as kubectl shows ages.
pub fn duration(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// ` 5m ago`, with its leading space. Empty where the time is not known.
pub fn ago(cluster: &Cluster, time: Option<Timestamp>) -> String {
    time.map(|time| format!(" {} ago", duration(cluster.seconds_since(time)))).unwrap_or_default()
}

/// What follows "does not exist" for a class: the ones that do.
pub fn the_ones_that_exist(names: &[Text]) -> String {
    if names.is_empty() {
        "the cluster has none".into()
    } else {
        format!("the cluster has {}", truncated_list(names, 6))
    }
}

fn container_name(pod: &Pod, slot: ContainerSlot) -> String {
    let found = pod.spec.all_containers().find(|(at, _)| *at == slot);
    found.map_or_else(
        || slot.to_string(),
        |(_, own)| format!("{}container {}", if slot.init { "init " } else { "" }, own.name),
    )
}

/// Somebody else's words on one line, after a colon.
pub fn quoted(detail: &str) -> String {
    let words: Vec<_> = detail.trim_end().trim_end_matches('.').split_whitespace().collect();
    if words.is_empty() { String::new() } else { format!(": {}", words.join(" ")) }
}
