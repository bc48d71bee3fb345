//! Finds a field among a kustomization's resources, patches and settings.

use std::sync::Arc;

use itertools::Itertools;

use super::{Origin, Written};
use crate::{
    manifest::{At, Entry, Manifest, Node, Span, Value, checker::headline, path_steps, yaml},
    model::Text,
};

/// The fields by which a strategic merge pairs the items of a list.
const MERGE_KEYS: [&str; 7] =
    ["name", "mountPath", "containerPort", "port", "topologyKey", "devicePath", "ip"];

/// One document of a source file.
#[derive(Clone)]
pub struct Layer {
    pub file: Arc<Written>,
    pub root: Node,
    pub role: Role,
}

#[derive(Clone)]
pub enum Role {
    Resource,
    /// With the kind that its `target` names, or the empty text for any. Without one, it names its object itself.
    Patch(Option<Text>),
    /// A kustomization, or the like part of a Flux Kustomization or an Argo CD Application.
    Settings,
}

impl Layer {
    /// The patch that a block scalar holds.
    pub fn inline(file: &Arc<Written>, patch: &Node, target: Option<Text>) -> Option<Self> {
        let (start, end) = (patch.span.start as usize, patch.span.end as usize);
        let start = match file.text[start..end].starts_with(['|', '>']) {
            true => file.text[start..end].find('\n').map_or(end, |at| start + at),
            false => file.text[..start].trim_end_matches(' ').len(),
        };
        let root = yaml::fragment(&file.text[start..end], start)?;
        Some(Self { file: file.clone(), root, role: Role::Patch(target) })
    }

    fn at(&self, span: Span) -> Origin {
        Origin { file: self.file.clone(), span }
    }

    /// How much of the object's name it has, if it may bear on the object. Prefixes and suffixes come later.
    pub(super) fn likeness(&self, built: &Manifest) -> Option<usize> {
        let document = At::new(&self.root);
        let name = document.path("metadata.name").str();
        match &self.role {
            Role::Settings => None,
            Role::Patch(Some(kind)) => (kind.is_empty() || kind == built.kind()).then_some(0),
            _ if document.get("kind").str() != built.kind() => None,
            // The `namespace` setting renames a Namespace, and Flux any object whose name has a variable.
            _ => built
                .name()
                .contains(name)
                .then_some(name.len())
                .or((built.kind() == "Namespace" || name.contains("${")).then_some(0)),
        }
    }
}

/// How far a layer goes along a path.
struct Reach<'a> {
    steps: usize,
    node: &'a Node,
    key: Option<Span>,
}

/// A step of the built object: the entry or the item that it leads to.
enum TraceStep<'a> {
    Field(&'a Entry),
    Item(usize, &'a Node),
}

impl<'a> TraceStep<'a> {
    fn node(&self) -> &'a Node {
        match self {
            Self::Field(entry) => &entry.value,
            Self::Item(_, item) => item,
        }
    }

    fn take<'b>(&self, from: &'b Node) -> Option<(&'b Node, Option<Span>)> {
        match self {
            Self::Field(wanted) => from
                .entries()
                .iter()
                .find(|entry| entry.key == wanted.key)
                .map(|entry| (&entry.value, Some(entry.key_span))),
            Self::Item(index, item) => {
                let same = from.items().iter().find(|written| is_same(written, item));
                let merged = || {
                    let (key, value) = MERGE_KEYS.iter().find_map(|key| Some((key, item.get(key)?)))?;
                    Some(
                        from.items()
                            .iter()
                            .find(|written| written.get(key).is_some_and(|id| is_same(id, value))),
                    )
                };
                same.or_else(|| merged().unwrap_or(from.items().get(*index))).map(|node| (node, None))
            }
        }
    }
}

fn is_same(a: &Node, b: &Node) -> bool {
    a.to_json() == b.to_json()
}

/// As far as the built object has the path.
fn steps<'a>(built: &'a Node, path: &str) -> Vec<TraceStep<'a>> {
    let steps = path_steps(path).scan(built, |at, name| {
        let item = name.parse().ok().and_then(|index| Some(TraceStep::Item(index, at.items().get(index)?)));
        let step =
            item.or_else(|| at.entries().iter().find(|entry| entry.key == name).map(TraceStep::Field))?;
        *at = step.node();
        Some(step)
    });
    steps.collect()
}

fn follow<'a>(mut reach: Reach<'a>, steps: &[TraceStep]) -> Reach<'a> {
    while let Some((node, key)) = steps.get(reach.steps).and_then(|step| step.take(reach.node)) {
        reach = Reach { steps: reach.steps + 1, node, key };
    }
    reach
}

/// For a JSON patch, by its last operation that leads there.
fn reach<'a>(layer: &'a Layer, steps: &[TraceStep]) -> Option<Reach<'a>> {
    let Value::List(operations) = &layer.root.value else {
        return Some(follow(Reach { steps: 0, node: &layer.root, key: None }, steps));
    };
    operations.iter().rev().find_map(|operation| {
        let pointer = At::new(operation).get("path");
        let names = pointer
            .str()
            .split('/')
            .skip(1)
            .map(|name| name.replace("~1", "/").replace("~0", "~"))
            .collect_vec();
        let leads = |(name, step): (&String, &TraceStep)| match step {
            TraceStep::Field(entry) => entry.key == name,
            TraceStep::Item(index, _) => name == "-" || *name == index.to_string(),
        };
        let start =
            Reach { steps: names.len(), node: operation.get("value")?, key: Some(pointer.node()?.span) };
        (names.len() <= steps.len() && names.iter().zip(steps).all(leads)).then(|| follow(start, steps))
    })
}

pub(super) fn origin(layers: &[Layer], built: &Manifest, path: &str, span: Span) -> Option<Origin> {
    let steps = steps(&built.root, path);
    let field = steps.last().map_or(&*built.root, TraceStep::node);
    let is_at_key = matches!(steps.last(), Some(TraceStep::Field(entry)) if entry.key_span == span);
    let candidates = layers
        .iter()
        .filter_map(|layer| Some((layer, layer.likeness(built)?, reach(layer, &steps)?)))
        .collect_vec();
    let is_resource = |layer: &Layer| matches!(layer.role, Role::Resource);
    let longest_name =
        candidates.iter().filter(|(layer, ..)| is_resource(layer)).map(|(_, likeness, _)| *likeness).max();
    let relevant = candidates
        .iter()
        .filter(|(layer, likeness, _)| !is_resource(layer) || Some(*likeness) == longest_name);
    let is_whole = |reach: &Reach| reach.steps == steps.len();
    let sets_it = |reach: &Reach| is_whole(reach) && is_same(reach.node, field);
    // A patch that only repeats its base is not to blame.
    let best = relevant.filter(|(layer, _, reach)| is_resource(layer) || is_whole(reach)).max_by_key(
        |(layer, _, reach)| {
            let is_in_namespace = At::new(&layer.root).path("metadata.namespace").str() == built.namespace();
            (sets_it(reach), reach.steps, is_resource(layer), is_in_namespace)
        },
    );
    let setting = || by_setting(layers, built, path, field, best.is_none());
    let in_layer = |(layer, _, reach): &(&Layer, usize, Reach)| {
        let is_scalar = reach.node.entries().is_empty() && reach.node.items().is_empty();
        layer.at(reach.key.filter(|_| is_at_key || !is_scalar).unwrap_or_else(|| headline(reach.node)))
    };
    match best {
        Some(best) if sets_it(&best.2) => Some(in_layer(best)),
        _ => setting().or(best.map(in_layer)),
    }
}

/// The value in a kustomization that a transformer put into the field, or the generator that made the object.
fn by_setting(
    layers: &[Layer],
    built: &Manifest,
    path: &str,
    field: &Node,
    is_generated: bool,
) -> Option<Origin> {
    let text_of = |node: &Node| match &node.value {
        Value::Text(text) => Some(text.to_string()),
        Value::Int(number) => Some(number.to_string()),
        _ => None,
    };
    let (settings, value): (&[&str], _) = match path_steps(path).collect_vec()[..] {
        _ if is_generated => (&["configMapGenerator", "secretGenerator"], built.name().to_owned()),
        [.., "image"] => (&["images"], text_of(field)?),
        ["spec", "replicas"] => (&["replicas"], text_of(field)?),
        ["metadata", "namespace"] => (&["namespace", "targetNamespace"], text_of(field)?),
        ["metadata", "name"] if built.kind() == "Namespace" => {
            (&["namespace", "targetNamespace"], text_of(field)?)
        }

        [.., "labels" | "matchLabels" | "selector" | "annotations", _] => {
            (&["labels", "commonLabels", "commonAnnotations", "commonMetadata"], text_of(field)?)
        }
        _ => return None,
    };
    layers.iter().rev().filter(|layer| matches!(layer.role, Role::Settings)).find_map(|layer| {
        let mut found = None::<(usize, Span)>;
        for mut setting in settings.iter().filter_map(|name| layer.root.get(name)).cloned() {
            // The last of an entry's values is the new one, as `newTag` follows `name`.
            setting.visit_mut(&mut |node| {
                if let Some(text) = text_of(node).filter(|text| !text.is_empty() && value.contains(text)) {
                    found = found
                        .max(Some((if value.ends_with(&text) { usize::MAX } else { text.len() }, node.span)));
                }
            });
        }
        found.map(|(_, span)| layer.at(span))
    })
}
