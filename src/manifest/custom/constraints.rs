//! What a JSON schema demands of values, read once into a form that is quick to consult.

use rustc_hash::FxHashMap;
use serde_json::Value as Json;

use super::cel::Rule;
use crate::manifest::{Entry, Node, Span, Value, checker::headline};

/// Defaults within defaults multiply, so a small definition could fill all memory.
const MAX_DEFAULTED_VALUES: usize = 500_000;

/// Far deeper than any real schema. It ends a chain of references that leads nowhere.
pub const MAX_SCHEMA_DEPTH: usize = 200;

/// A part's place in its `Constraints`, since references may form cycles.
pub type Id = usize;

pub struct Constraints {
    parts: Vec<Part>,
    /// References that lead out of the file, or to nothing.
    pub unresolved: Vec<String>,
}

#[derive(Default)]
pub struct Part {
    /// Empty if any will do.
    pub types: Vec<String>,
    pub nullable: bool,
    pub default: Option<Json>,
    pub allowed: Vec<Json>,
    pub pattern: Option<String>,
    pub format: Option<String>,
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<f64>,
    pub length: Size,
    pub item_count: Size,
    pub property_count: Size,
    pub required: Vec<String>,
    pub properties: FxHashMap<String, Id>,
    /// The properties that have a default, in order.
    defaulted: Vec<(String, Id)>,
    pub pattern_properties: Vec<(String, Id)>,
    pub additional: Option<Id>,
    /// `additionalProperties: false`
    pub closed: bool,
    /// Whether unknown fields are kept.
    pub preserves: bool,
    pub items: Option<Id>,
    pub list_type: ListType,
    pub all_of: Vec<Id>,
    pub any_of: Vec<Id>,
    pub one_of: Vec<Id>,
    pub not: Option<Id>,
    /// `if`, `then` and `else`
    pub condition: [Option<Id>; 3],
    pub embedded: bool,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy)]
pub struct Bound {
    pub value: f64,
    pub exclusive: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub least: Option<u64>,
    pub most: Option<u64>,
}

#[derive(Default)]
pub enum ListType {
    #[default]
    Atomic,
    Set,
    Map(Vec<String>),
}

impl Part {
    pub fn child(&self, key: &str) -> Option<Id> {
        self.properties.get(key).copied().or(self.additional)
    }
}

impl std::ops::Index<Id> for Constraints {
    type Output = Part;

    fn index(&self, id: Id) -> &Part {
        &self.parts[id]
    }
}

impl Constraints {
    pub const ROOT: Id = 0;

    pub fn new(schema: &Json) -> Self {
        let constraints = Self { parts: Vec::new(), unresolved: Vec::new() };
        let mut reader =
            Reader { root: schema, constraints, referenced: FxHashMap::default(), waiting: Vec::new() };
        reader.push(schema);
        while let Some((id, schema)) = reader.waiting.pop() {
            reader.constraints.parts[id] = reader.read(schema);
        }
        // Through references, defaults could fill each other in without end. No definition has any.
        if !reader.referenced.is_empty() {
            reader.constraints.parts.iter_mut().for_each(|part| part.default = None);
        }
        reader.constraints
    }

    /// Drops the nulls that a field may not hold, and fills in defaults, which point at `place`.
    /// Returns false if it left some out, since they come to more values than any object can hold.
    pub fn apply_defaults(&self, root: &mut Node, place: Span) -> bool {
        let mut filled = 0;
        self.fill_defaults(Self::ROOT, root, place, &mut filled);
        filled <= MAX_DEFAULTED_VALUES
    }

    fn fill_defaults(&self, id: Id, node: &mut Node, place: Span, filled: &mut usize) {
        if *filled > MAX_DEFAULTED_VALUES {
            return;
        }
        let mut counted = |default: &Json| {
            let mut value = Node::from_json(default, place);
            value.visit_mut(&mut |_| *filled += 1);
            value
        };
        let part = &self[id];
        if let (Value::Null, false, Some(default)) = (&node.value, part.nullable, &part.default) {
            *node = counted(default);
        }
        match &mut node.value {
            Value::Map(entries) => {
                for (key, child) in &part.defaulted {
                    if let Some(default) = &self[*child].default
                        && !entries.iter().any(|entry| entry.key == key)
                    {
                        entries.push(Entry { key: key.into(), key_span: place, value: counted(default) });
                    }
                }
                entries.retain_mut(|entry| {
                    let Some(child) = part.child(&entry.key) else { return true };
                    self.fill_defaults(child, &mut entry.value, entry.key_span, filled);
                    self[child].nullable || !matches!(entry.value.value, Value::Null)
                });
            }
            Value::List(items) => {
                let Some(child) = part.items else { return };
                for item in items {
                    let place = headline(item);
                    self.fill_defaults(child, item, place, filled);
                }
            }
            _ => {}
        }
    }
}

pub fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn texts(json: &Json) -> Vec<String> {
    list(json).iter().chain([json]).filter_map(Json::as_str).map(String::from).collect()
}

struct Reader<'a> {
    root: &'a Json,
    constraints: Constraints,
    referenced: FxHashMap<&'a str, Id>,
    waiting: Vec<(Id, &'a Json)>,
}

impl<'a> Reader<'a> {
    fn reserve(&mut self, schema: &'a Json) -> Id {
        match schema["$ref"].as_str() {
            Some(reference) => self.reference(reference),
            None => self.push(schema),
        }
    }

    fn push(&mut self, schema: &'a Json) -> Id {
        let id = self.constraints.parts.len();
        self.constraints.parts.push(Part::default());
        self.waiting.push((id, schema));
        id
    }

    fn optional(&mut self, schema: &'a Json) -> Option<Id> {
        schema.is_object().then(|| self.reserve(schema))
    }

    fn each(&mut self, schemas: &'a Json) -> Vec<Id> {
        list(schemas).iter().map(|schema| self.reserve(schema)).collect()
    }

    fn named(&mut self, schemas: &'a Json) -> Vec<(String, Id)> {
        schemas
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, schema)| (key.clone(), self.reserve(schema)))
            .collect()
    }

    fn reference(&mut self, reference: &'a str) -> Id {
        if let Some(id) = self.referenced.get(reference) {
            return *id;
        }
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        if target.is_none() {
            self.constraints.unresolved.push(reference.into());
        }
        let id = self.push(target.unwrap_or(&Json::Null));
        self.referenced.insert(reference, id);
        id
    }

    fn read(&mut self, schema: &'a Json) -> Part {
        let text = |key: &str| schema[key].as_str().filter(|text| !text.is_empty()).map(String::from);
        let size =
            |least: &str, most: &str| Size { least: schema[least].as_u64(), most: schema[most].as_u64() };
        // OpenAPI marks a bound as exclusive; later JSON Schema drafts give the number there.
        let bound = |plain: &str, exclusive: &str| {
            let value = schema[exclusive].as_f64().or(schema[plain].as_f64())?;
            Some(Bound { value, exclusive: schema[exclusive].is_number() || schema[exclusive] == true })
        };
        let mut types = texts(&schema["type"]);
        if schema["x-kubernetes-int-or-string"] == true {
            types = vec!["integer".into(), "string".into()];
        }
        let properties = self.named(&schema["properties"]);
        let has_default = |(key, _): &&(String, Id)| !schema["properties"][key]["default"].is_null();
        let mut all_of = self.each(&schema["allOf"]);
        all_of.extend(schema["$ref"].as_str().map(|reference| self.reference(reference)));
        Part {
            nullable: schema["nullable"] == true || types.iter().any(|name| name == "null"),
            types,
            default: schema.get("default").filter(|default| !default.is_null()).cloned(),
            allowed: list(&schema["enum"]).iter().chain(schema.get("const")).cloned().collect(),
            pattern: text("pattern"),
            format: text("format"),
            minimum: bound("minimum", "exclusiveMinimum"),
            maximum: bound("maximum", "exclusiveMaximum"),
            multiple_of: schema["multipleOf"].as_f64().filter(|factor| *factor > 0.0),
            length: size("minLength", "maxLength"),
            item_count: size("minItems", "maxItems"),
            property_count: size("minProperties", "maxProperties"),
            required: texts(&schema["required"]),
            defaulted: properties.iter().filter(has_default).cloned().collect(),
            properties: properties.into_iter().collect(),
            pattern_properties: self.named(&schema["patternProperties"]),
            additional: self.optional(&schema["additionalProperties"]),
            closed: schema["additionalProperties"] == false,
            preserves: schema["x-kubernetes-preserve-unknown-fields"] == true
                || schema["additionalProperties"] == true,
            items: self.optional(&schema["items"]),
            list_type: match schema["x-kubernetes-list-type"].as_str() {
                Some("map") => ListType::Map(texts(&schema["x-kubernetes-list-map-keys"])),
                Some("set") => ListType::Set,
                _ if schema["uniqueItems"] == true => ListType::Set,
                _ => ListType::Atomic,
            },
            all_of,
            any_of: self.each(&schema["anyOf"]),
            one_of: self.each(&schema["oneOf"]),
            not: self.optional(&schema["not"]),
            condition: ["if", "then", "else"].map(|key| self.optional(&schema[key])),
            embedded: schema["x-kubernetes-embedded-resource"] == true,
            rules: list(&schema["x-kubernetes-validations"]).iter().map(Rule::new).collect(),
        }
    }
}
