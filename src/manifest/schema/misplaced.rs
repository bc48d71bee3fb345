//! Where an unknown field was meant to stand, or what it was meant to be called.

use itertools::Itertools;

use super::{
    Field, Object, Schema,
    place::{Place, PlaceStep},
};
use crate::{
    cluster::spelling::closest,
    manifest::{Entry, Node, Value},
    model::Text,
};

/// For example, a Deployment's `containers` written outside `spec.template.spec`.
const MAX_LEVELS: usize = 3;

pub struct Guess<'a> {
    pub help: String,
    /// Only where the value fits there and nothing is in its way.
    pub repair: Option<Repair<'a>>,
}

pub struct Repair<'a> {
    /// The object above that takes it, by its number of steps from the root.
    pub depth: Option<usize>,
    /// The fields to go down through. A list stands for its last item.
    pub through: Vec<Text>,
    pub name: Text,
    pub schema: &'a Schema,
}

/// A field that the schema does not allow where it is written.
pub struct MisplacedField<'a, 'tree> {
    pub entry: &'tree Entry,
    /// What holds it.
    pub within: Option<&'a Place<'a>>,
    pub minor: u32,
}

/// A place further down that has such a field.
struct NestedPlace<'a> {
    through: Vec<&'a Field>,
    schema: &'a Schema,
    is_written: bool,
    is_free: bool,
    /// How many of the misplaced field's siblings this place also accepts.
    siblings: usize,
}

fn is_free(entries: &[Entry], key: &str) -> bool {
    entries.iter().all(|entry| entry.key != key || matches!(entry.value.value, Value::Null))
}

impl<'a> MisplacedField<'a, '_> {
    /// The likeliest explanation first.
    pub fn guess(&self, object: &'a Object, siblings: &[Entry]) -> Option<Guess<'a>> {
        let key = self.entry.key.as_str();
        if let Some(field) = object.named(key).next() {
            let help = match *field.minors.start() {
                first if first > self.minor => {
                    format!("it needs Kubernetes 1.{first}, and this is 1.{}", self.minor)
                }
                _ => format!("it was removed in Kubernetes 1.{}", field.minors.end() + 1),
            };
            return Some(Guess { help, repair: None });
        }
        let names = || object.fields(self.minor).map(|field| field.name.as_str());
        let rename = |name: &str| {
            let schema =
                object.field(name, self.minor).filter(|schema| self.fits(schema) && is_free(siblings, name));
            let repair =
                schema.map(|schema| Repair { depth: None, through: Vec::new(), name: name.into(), schema });
            Guess { help: format!("did you mean {name}?"), repair }
        };
        let plain = key.replace(['-', '_'], "").to_lowercase();
        if let Some(name) = names().find(|name| name.eq_ignore_ascii_case(&plain)) {
            return Some(rename(name));
        }
        let is_part = |name: &&str| {
            let name = name.to_lowercase();
            name.len().min(plain.len()) >= 4 && (name.contains(&plain) || plain.ends_with(&name))
        };
        let mut below = Vec::new();
        self.search(object, siblings, siblings, &[], true, &mut below);
        let down = |wanted: &dyn Fn(&NestedPlace) -> bool| {
            self.down(below.iter().filter(|place| wanted(place)), siblings)
        };
        let guesses = [
            down(&|place| place.is_written && place.through.len() == 1),
            self.up(1),
            closest(key, names()).map(rename),
            down(&|place| place.is_written),
            self.up(2),
            down(&|place| place.through.len() == 1),
            self.map_key(object, siblings),
            names().filter(is_part).exactly_one().ok().map(rename),
            self.up(3),
            down(&|_| true),
        ];
        guesses.into_iter().flatten().min_by_key(|guess| guess.repair.is_none())
    }

    fn fits(&self, schema: &Schema) -> bool {
        schema.fits(&self.entry.value.value)
    }

    /// As a field of the object that many levels above.
    pub fn up(&self, levels: usize) -> Option<Guess<'a>> {
        let key = &self.entry.key;
        let place = self.within?.upwards().filter(|place| place.key().is_some()).nth(levels - 1)?;
        let PlaceStep::Field(beside, object, entries) = place.step else { return None };
        let schema = object.field(key, self.minor).filter(|schema| self.fits(schema))?;
        let height = ["one level", "two levels", "three levels"][levels - 1];
        if is_free(entries, key) && key != beside {
            let depth = Some(place.upwards().count() - 1);
            let repair = Repair { depth, through: Vec::new(), name: key.clone(), schema };
            return Some(Guess {
                help: format!("this belongs {height} up, beside {beside}"),
                repair: Some(repair),
            });
        }
        let help = match place.parent {
            Some(item @ Place { step: PlaceStep::Index(_), .. }) => {
                format!("this belongs {height} up, in {} of its own", item.name())
            }
            _ => format!("this belongs {height} up, where {key} is already set"),
        };
        Some(Guess { help, repair: None })
    }

    fn search(
        &self,
        object: &'a Object,
        written: &[Entry],
        siblings: &[Entry],
        through: &[&'a Field],
        is_written: bool,
        found: &mut Vec<NestedPlace<'a>>,
    ) {
        for field in object.fields(self.minor).filter(|field| field.name != "status") {
            let node = written.iter().find(|entry| entry.key == field.name).map(|entry| &entry.value);
            let (inner, node) = match &field.schema {
                Schema::List(item) => (&**item, node.and_then(|list| list.items().last())),
                other => (other, node),
            };
            // No list item is made up, and nothing goes into a value of the wrong type.
            let can_hold = node.map_or(!matches!(field.schema, Schema::List(_)), |node| {
                matches!(node.value, Value::Null | Value::Map(_))
            });
            let Some(inner) = inner.object().filter(|_| can_hold) else { continue };
            let (entries, is_written) = (node.map_or(&[][..], Node::entries), is_written && node.is_some());
            let through = [through, &[field]].concat();
            if through.len() < MAX_LEVELS {
                self.search(inner, entries, siblings, &through, is_written, found);
            }
            let schema = inner.field(&self.entry.key, self.minor);
            if let Some(schema) = schema.filter(|schema| self.fits(schema)) {
                let siblings =
                    siblings.iter().filter(|entry| inner.field(&entry.key, self.minor).is_some()).count();
                let is_free = is_free(entries, &self.entry.key);
                found.push(NestedPlace { through, schema, is_written, is_free, siblings });
            }
        }
    }

    /// The nearest of the places, if no other is as likely.
    fn down<'b>(
        &self,
        places: impl Iterator<Item = &'b NestedPlace<'a>>,
        siblings: &[Entry],
    ) -> Option<Guess<'a>>
    where
        'a: 'b,
    {
        let last_above = |place: &NestedPlace| {
            let starts = siblings.iter().filter(|entry| entry.key == place.through[0].name);
            starts.map(|entry| entry.key_span.start).find(|start| *start < self.entry.key_span.start)
        };
        let best = places
            .max_set_by_key(|place| (MAX_LEVELS - place.through.len(), last_above(place), place.siblings));
        let name = |place: &NestedPlace| place.through.iter().map(|field| &field.name).join(".");
        match best[..] {
            [place] if !place.is_free => {
                let help =
                    format!("this belongs under {}, where {} is already set", name(place), self.entry.key);
                Some(Guess { help, repair: None })
            }
            [place] => {
                Some(self.under(place.through.iter().map(|field| field.name.clone()).collect(), place.schema))
            }
            [_, _] | [_, _, _] if best[0].through.len() == 1 => {
                let help = format!("indent this under {}", best.iter().map(|place| name(place)).join(" or "));
                Some(Guess { help, repair: None })
            }
            _ => None,
        }
    }

    fn under(&self, through: Vec<Text>, schema: &'a Schema) -> Guess<'a> {
        let help = format!("indent this under {}", through.join("."));
        Guess { help, repair: Some(Repair { depth: None, through, name: self.entry.key.clone(), schema }) }
    }

    /// As a key of the user's own: in the map just above it, or in the one that such an object is mostly for.
    fn map_key(&self, object: &'a Object, siblings: &[Entry]) -> Option<Guess<'a>> {
        let key = self.entry.key.as_str();
        let known = siblings.iter().filter(|entry| object.field(&entry.key, self.minor).is_some());
        let above =
            known.filter(|entry| entry.key_span < self.entry.key_span).max_by_key(|entry| entry.key_span);
        let is_resource = ["cpu", "memory", "storage", "ephemeral-storage"].contains(&key);
        let names = above.map(|entry| entry.key.as_str()).into_iter().chain(["matchLabels"]);
        names.chain(is_resource.then_some("requests")).find_map(|name| {
            let Schema::Map(schema) = object.field(name, self.minor)? else { return None };
            let written = siblings.iter().find(|entry| entry.key == name).map(|entry| &entry.value);
            let has_room = written.is_none_or(|map| {
                matches!(map.value, Value::Null | Value::Map(_)) && is_free(map.entries(), key)
            });
            (has_room && self.fits(schema)).then(|| self.under(vec![name.into()], schema))
        })
    }
}
