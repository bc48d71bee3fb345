//! Finds the objects in documents: Lists, typed lists and single objects. JSON is read item by item.

use std::{fmt, io::Read, sync::Arc};

use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::{
    ahead, digest,
    save::Header,
    secret_names,
    window::{ReadError, Window, without_position},
};
use crate::model::{Kind, Object, Text, drop_nulls, first_value};

/// Large beside one object, and small enough to stay in the processor's cache.
pub const STEP: usize = 1 << 20;
/// A wrong guess of where an item begins wastes a step's work, so this many bytes are then decoded one item at a time.
const PAUSE_AFTER_WRONG_GUESS: usize = 8 * STEP;

pub enum Found {
    Object(Object),
    /// The whole of one, which may be a policy's params. It comes as an `Object` too.
    ConfigMap(Value),
    /// Comes before the objects of a file that `snapshot` saved.
    Header(Header),
}

/// What a list says of its items.
#[derive(Clone, Copy)]
pub enum Items {
    Of(Kind),
    /// A typed list of a kind that no rule reads.
    Irrelevant,
    /// Each item states its own kind.
    Mixed,
}

impl Items {
    pub fn of(list: &Map<String, Value>) -> Self {
        match text(list, "kind").strip_suffix("List") {
            None | Some("") => Self::Mixed,
            Some(name) => kind_of(text(list, "apiVersion"), name).map_or(Self::Irrelevant, Self::Of),
        }
    }
}

enum Item {
    Known(Object),
    Irrelevant,
    ConfigMap(Value),
    /// It does not state its kind, or it is a list itself.
    Undecided(Value),
}

/// Which digests are taken of the objects that are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Digests {
    None,
    /// A saved snapshot no longer has the fields that the other digests are taken of.
    OfTemplates,
    All,
}

impl Digests {
    pub fn all_if(are_wanted: bool) -> Self {
        if are_wanted { Self::All } else { Self::None }
    }

    fn are_taken_of(self, kind: Kind) -> bool {
        (self != Self::None && kind.is_workload())
            || (self == Self::All && digest::KINDS_WITH_IMMUTABLE_PART.contains(&kind))
    }
}

pub struct Documents<F> {
    digests: Digests,
    found: F,
    /// The position in the input from which several items of a list are decoded at a time.
    decodes_ahead_from: usize,
}

/// The objects in one page of a live list.
pub fn read_page(page: impl Read, kind: Kind, digests: bool) -> Result<Vec<Object>, String> {
    let mut objects = Vec::new();
    let found = |found| {
        if let Found::Object(object) = found {
            objects.push(object);
        }
    };
    let read =
        Documents::new(Digests::all_if(digests), found).stream_one(&mut Window::new(page, STEP), Some(kind));
    match read.map_err(|error| error.to_string())? {
        rest if rest.get("items").is_some_and(|items| items.is_array() || items.is_null()) => Ok(objects),
        _ => Err("it is not a list".into()),
    }
}

impl<F: FnMut(Found)> Documents<F> {
    pub fn new(digests: Digests, found: F) -> Self {
        Self { digests, found, decodes_ahead_from: 0 }
    }

    /// Reads JSON documents up to the end of the input.
    pub fn stream(&mut self, window: &mut Window<impl Read>) -> Result<(), ReadError> {
        while window.peek()?.is_some() {
            let rest = self.stream_one(window, None)?;
            self.document(rest.into(), Items::Mixed)?;
        }
        Ok(())
    }

    fn header(&mut self, header: Value) -> Result<(), ReadError> {
        if self.digests == Digests::All {
            self.digests = Digests::OfTemplates;
        }
        (self.found)(Found::Header(Header::read(header)?));
        Ok(())
    }

    /// Reports the items that can be decoded in passing, and returns the document without them.
    fn stream_one(
        &mut self,
        window: &mut Window<impl Read>,
        kind: Option<Kind>,
    ) -> Result<Map<String, Value>, ReadError> {
        let mut rest = Map::new();
        window.expect(b'{')?;
        let mut more = !window.eat(b'}')?;
        while more {
            let key: String = window.value(first_value)?;
            window.expect(b':')?;
            if key == "items" && window.eat(b'[')? {
                let undecided =
                    self.stream_items(window, kind.map_or_else(|| Items::of(&rest), Items::Of))?;
                rest.insert(key, undecided.into());
            } else if key == Header::FIELD {
                self.header(window.value(first_value)?)?;
            } else {
                rest.insert(key, window.value(first_value)?);
            }
            more = window.eat(b',')?;
            if !more {
                window.expect(b'}')?;
            }
        }
        Ok(rest)
    }

    fn stream_items(
        &mut self,
        window: &mut Window<impl Read>,
        items: Items,
    ) -> Result<Vec<Value>, ReadError> {
        let mut undecided = Vec::new();
        let mut more = !window.eat(b']')?;
        while more {
            let digests = self.digests;
            let decode = |json: &[u8]| item(json, items, digests);
            if window.position() >= self.decodes_ahead_from {
                let decoded = ahead::decode_items(window.unconsumed()?, decode);
                window.consume(decoded.length);
                if !decoded.has_guessed_right {
                    self.decodes_ahead_from = window.position() + PAUSE_AFTER_WRONG_GUESS;
                }
                decoded.items.into_iter().try_for_each(|item| self.report(item, items, &mut undecided))?;
            }
            self.report(window.value(decode)?, items, &mut undecided)?;
            more = window.eat(b',')?;
            if !more {
                window.expect(b']')?;
            }
        }
        Ok(undecided)
    }

    fn report(&mut self, item: Item, items: Items, undecided: &mut Vec<Value>) -> Result<(), ReadError> {
        match item {
            Item::Known(object) => (self.found)(Found::Object(object)),
            Item::Irrelevant => {}
            Item::ConfigMap(whole) => self.document(whole, items)?,
            Item::Undecided(value) => undecided.push(value),
        }
        Ok(())
    }

    /// Reads a document, or an item of a list, that is in memory already.
    pub fn document(&mut self, document: Value, expected: Items) -> Result<(), ReadError> {
        let Value::Object(mut fields) = document else {
            return Err(ReadError::Invalid("it holds something other than Kubernetes objects".into()));
        };
        if let Some(header) = fields.remove(Header::FIELD) {
            self.header(header)?;
        }
        let kind = match (text(&fields, "kind"), expected) {
            ("", Items::Of(kind)) => Some(kind),
            ("", Items::Irrelevant) => None,
            ("", Items::Mixed) if fields.contains_key("items") => {
                // kubectl prints the kind last, and half a YAML list is still YAML.
                return Err(ReadError::Invalid("its list has no `kind`, so it may be cut short".into()));
            }
            ("", Items::Mixed) => return Err(ReadError::Invalid("it has an object with no `kind`".into())),
            (name, _) if name.ends_with("List") => {
                let items = Items::of(&fields);
                let Some(Value::Array(list)) = fields.remove("items") else { return Ok(()) };
                return list.into_iter().try_for_each(|item| self.document(item, items));
            }
            (name, _) => kind_of(text(&fields, "apiVersion"), name),
        };
        if text(&fields, "kind") == "ConfigMap" && kind.is_some() {
            let mut whole = Value::Object(fields.clone());
            drop_nulls(&mut whole);
            (self.found)(Found::ConfigMap(whole));
        }
        if let Some(kind) = kind {
            let object = decode_value(kind, fields.into(), self.digests).map_err(ReadError::Invalid)?;
            (self.found)(Found::Object(object));
        }
        Ok(())
    }
}

fn text<'a>(fields: &'a Map<String, Value>, key: &str) -> &'a str {
    fields.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn kind_of(api_version: &str, name: &str) -> Option<Kind> {
    if api_version.is_empty() { Kind::named(name) } else { Kind::of(api_version, name) }
}

/// The item at the start of `json`, and how many bytes it took.
fn item(json: &[u8], items: Items, digests: Digests) -> serde_json::Result<(Item, usize)> {
    let kind = match items {
        Items::Of(kind) => Some(kind),
        Items::Irrelevant => None,
        Items::Mixed => match stated_type(json) {
            Some((api_version, name)) if api_version == "v1" && name == "ConfigMap" => {
                return first_value(json).map(|(value, length)| (Item::ConfigMap(value), length));
            }
            Some((api_version, name)) if !name.ends_with("List") => kind_of(&api_version, &name),
            _ => return first_value(json).map(|(value, length)| (Item::Undecided(value), length)),
        },
    };
    let Some(kind) = kind else {
        return first_value(json).map(|(IgnoredAny, length)| (Item::Irrelevant, length));
    };
    if !digests.are_taken_of(kind) {
        match kind.decode(json) {
            // Most likely a null, which only the slow way below reads as absent.
            Err(error) if !error.is_eof() => {}
            decoded => return decoded.map(|(object, length)| (Item::Known(object), length)),
        }
    }
    let (value, length) = first_value(json)?;
    Ok((Item::Known(decode_value(kind, value, digests).map_err(de::Error::custom)?), length))
}

/// A manifest of a kind that the model holds, with its digests and the Secrets that its pods name.
pub fn decode_manifest(json: Value) -> Option<Object> {
    let kind = Kind::of(json["apiVersion"].as_str()?, json["kind"].as_str()?)?;
    let pod = kind.template_pointer().and_then(|pointer| json.pointer(&pointer)).unwrap_or(&json);
    let names = Some(secret_names::of(&pod["spec"]).into());
    let mut object = decode_value(kind, json, Digests::All).ok()?;
    if let Object::Pod(pod) = &mut object {
        Arc::make_mut(pod).spec_mut().secret_names = names;
    } else if let Some(workload) = object.workload_mut() {
        Arc::make_mut(&mut Arc::make_mut(workload).template_mut().spec).secret_names = names;
    }
    Some(object)
}

fn decode_value(kind: Kind, value: Value, digests: Digests) -> Result<Object, String> {
    let digest = if digests.are_taken_of(kind) { digest::of(kind, &value) } else { None };
    let before_admission = digest.as_ref().and_then(|_| digest::before_admission(kind, &value));
    let name = value["metadata"]["name"].clone();
    let mut object = kind
        .decode_value(value)
        .map_err(|error| format!("{} {name}: {}", kind.name(), without_position(&error)))?;
    // A saved snapshot has the digest of the whole template, and only part of the template.
    if let Some((key, digest)) = digest.filter(|(key, _)| !object.metadata().annotations.has(key)) {
        for (key, digest) in before_admission.into_iter().chain([(key, digest)]) {
            object.metadata_mut().annotations.set(key, digest.into());
        }
    }
    Ok(object)
}

/// An object's `apiVersion` and `kind`. Reads no further than it must: they nearly always come first.
fn stated_type(json: &[u8]) -> Option<(Text, Text)> {
    struct Find<'a>(&'a mut Option<Text>, &'a mut Option<Text>);

    impl<'de> Visitor<'de> for Find<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a Kubernetes object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while self.0.is_none() || self.1.is_none() {
                match map.next_key::<Text>()?.as_deref() {
                    Some("apiVersion") => *self.0 = Some(map.next_value()?),
                    Some("kind") => *self.1 = Some(map.next_value()?),
                    Some(_) => drop(map.next_value::<IgnoredAny>()?),
                    None => break,
                }
            }
            Ok(())
        }
    }

    let (mut api_version, mut kind) = (None, None);
    // The parser objects to the rest being left unread. A real error comes up again in decoding.
    let _ = serde_json::Deserializer::from_slice(json).deserialize_map(Find(&mut api_version, &mut kind));
    api_version.zip(kind)
}
