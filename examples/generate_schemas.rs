//! Writes `src/manifest/schema/{kinds,types}.txt` from the sources of the k8s-openapi crate.
//!
//! One release of the crate covers only a few Kubernetes versions, so name several, oldest first:
//!
//! ```sh
//! cargo info k8s-openapi@0.25.0  # unpacks it
//! cargo run --example generate_schemas -- ~/.cargo/registry/src/*/k8s-openapi-{0.25.0,0.29.0}
//! ```

use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Minors = BTreeSet<u32>;

#[derive(Default)]
struct Type {
    minors: Minors,
    /// By name and type.
    fields: BTreeMap<(String, String), Minors>,
}

#[derive(Default)]
struct Api {
    types: BTreeMap<String, Type>,
    /// By the line that describes the kind, and its type.
    kinds: BTreeMap<(String, String), Minors>,
}

fn main() -> Result<()> {
    let mut releases = BTreeMap::new();
    for source in std::env::args().skip(1) {
        for entry in fs::read_dir(Path::new(&source).join("src"))? {
            let entry = entry?;
            if let Some(minor) = entry.file_name().to_string_lossy().strip_prefix("v1_") {
                releases.insert(minor.parse::<u32>()?, entry.path());
            }
        }
    }
    if releases.is_empty() {
        return Err("name the source folders of k8s-openapi releases".into());
    }
    let mut api = Api::default();
    for (minor, folder) in releases {
        for file in files(&folder)? {
            api.read(&fs::read_to_string(file)?, minor);
        }
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/manifest/schema");
    fs::write(folder.join("kinds.txt"), api.kinds_text()?)?;
    Ok(fs::write(folder.join("types.txt"), api.types_text()?)?)
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(path)? {
        let path = entry?.path();
        if path.is_dir() { found.extend(files(&path)?) } else { found.push(path) }
    }
    Ok(found)
}

/// What stands between `before` and `after` on each line that has both.
fn between<'a>(source: &'a str, before: &'a str, after: &'a str) -> impl Iterator<Item = &'a str> {
    source.lines().filter_map(move |line| line.trim().strip_prefix(before)?.strip_suffix(after))
}

/// A group, a version and a name, such as `apps.v1.Deployment`.
fn short_name(path: &str) -> String {
    let parts: Vec<_> = path.split(['.', ':']).filter(|part| !part.is_empty()).collect();
    parts[parts.len().saturating_sub(3)..].join(".")
}

fn field_type(rust: &str) -> String {
    if let Some((outer, inner)) = rust.strip_suffix('>').and_then(|rust| rust.split_once('<')) {
        return match outer.rsplit("::").next() {
            Some("Vec") => format!("list {}", field_type(inner)),
            Some("BTreeMap") => format!("map {}", field_type(inner.split_once(", ").unwrap_or_default().1)),
            _ => field_type(inner),
        };
    }
    let name = match rust.rsplit("::").next().unwrap_or(rust) {
        "String" => "string",
        "bool" => "boolean",
        "i32" => "int32",
        "i64" => "int64",
        "f64" => "number",
        "ByteString" => "bytes",
        "IntOrString" => "int-or-string",
        "Quantity" => "quantity",
        "Time" => "time",
        "MicroTime" => "micro-time",
        "RawExtension" | "FieldsV1" | "JSON" => "any",
        "JSONSchemaPropsOrArray" | "JSONSchemaPropsOrStringArray" => "schema-or-list",
        "JSONSchemaPropsOrBool" => "schema-or-boolean",
        _ => return short_name(rust),
    };
    name.into()
}

/// Each unbroken run of versions, such as `30-33`.
fn runs(minors: &Minors) -> impl Iterator<Item = String> {
    let firsts = minors.iter().filter(|minor| !minors.contains(&(*minor - 1)));
    let lasts = minors.iter().filter(|minor| !minors.contains(&(*minor + 1)));
    firsts.zip(lasts).map(|(first, last)| format!("{first}-{last}"))
}

impl Api {
    fn read(&mut self, source: &str, minor: u32) {
        let Some(name) = between(source, "// Generated from definition ", "").next().map(short_name) else {
            return;
        };
        let members: BTreeMap<_, _> =
            between(source, "pub ", ",").filter_map(|member| member.split_once(": ")).collect();
        let known = self.types.entry(name.clone()).or_default();
        known.minors.insert(minor);
        for (key, member) in between(source, "\"", ",").filter_map(|arm| arm.split_once("\" => Field::Key_"))
        {
            // A resource's apiVersion and kind are constants rather than members.
            let schema = members.get(member).map_or("string".into(), |rust| field_type(rust));
            known.fields.entry((key.into(), schema)).or_default().insert(minor);
        }

        let constant = |name| {
            let start = format!("const {name}: &'static str = \"");
            between(source, &start, "\";").next().unwrap_or_default().to_owned()
        };
        let scope = match between(source, "type Scope = crate::", "ResourceScope;").next() {
            _ if name.starts_with("meta.") || constant("URL_PATH_SEGMENT").is_empty() => return,
            Some("Namespace") => "namespaced",
            Some("Cluster") => "cluster",
            _ => return,
        };
        let line = ["API_VERSION", "KIND", "URL_PATH_SEGMENT"].map(constant).join(" ");
        self.kinds.entry((format!("{line} {scope}"), name)).or_default().insert(minor);
    }

    fn kinds_text(&self) -> Result<String> {
        let mut text = "# Made by examples/generate_schemas.rs: apiVersion, kind, plural, scope, type, minor versions.\n".to_owned();
        for ((line, name), minors) in &self.kinds {
            runs(minors).try_for_each(|run| writeln!(text, "{line} {name} {run}"))?;
        }
        Ok(text)
    }

    /// Only the types that some kind uses.
    fn types_text(&self) -> Result<String> {
        let mut wanted: Vec<&str> = self.kinds.keys().map(|(_, name)| name.as_str()).collect();
        let mut used = BTreeMap::new();
        while let Some(name) = wanted.pop() {
            let known = self.types.get(name).ok_or_else(|| format!("no definition of {name}"))?;
            if used.insert(name, known).is_none() {
                let words = known.fields.keys().flat_map(|(_, schema)| schema.split(' '));
                wanted.extend(words.filter(|word| word.contains('.')));
            }
        }
        let mut text = "# Made by examples/generate_schemas.rs. After @ come a field's minor versions, unless they are its type's.\n".to_owned();
        for (name, known) in used {
            writeln!(text, "[{name}]")?;
            for ((key, schema), minors) in &known.fields {
                if *minors == known.minors {
                    writeln!(text, "{key} {schema}")?;
                } else {
                    runs(minors).try_for_each(|run| writeln!(text, "{key} {schema} @{run}"))?;
                }
            }
        }
        Ok(text)
    }
}
