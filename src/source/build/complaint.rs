//! A builder's error, made safe to show. Builders quote their input freely, and it may hold a Secret's values.

use std::{
    collections::HashSet,
    fmt::Display,
    fs,
    io::Read,
    path::{MAIN_SEPARATOR, Path},
    sync::LazyLock,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use itertools::Itertools;
use regex::Regex;

use crate::{
    manifest::{
        At, Node, Value, document_starts, documents,
        secrets::{HIDDEN, Values, is_data},
    },
    source::manifests::MAX_FILE_BYTES,
};

/// What is shown of a complaint. Past it, a builder tends to print whole objects.
const MAX_SHOWN_BYTES: usize = 600;

/// Where builders quote input that is cut short, written as byte values, or too short to be recognised.
static QUOTED_INPUT: LazyLock<Regex> = LazyLock::new(|| {
    let places = [
        r"(literal sources )(?s:\[.*\])",
        r"(line )\[[0-9 ]*\] has invalid utf8 bytes.*",
        r"(!![a-z]+ )`[^`]*`",
        r"(anchor )'[^']*'",
    ];
    Regex::new(&places.join("|")).expect("the pattern is valid")
});

/// A word in quotes, or one with a capital or a digit after its first letter. A builder's own words are neither.
static UNUSUAL_WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""\w+"|\b[[:alpha:]]\w*[[:upper:][:digit:]]\w*\b"#).expect("the pattern is valid")
});

/// It has no `Display`, so that only `shown` can put it in a report.
#[derive(Clone)]
pub struct Complaint(String);

impl Complaint {
    pub fn new(said: impl Display) -> Self {
        Self(said.to_string())
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.0.contains(words)
    }

    /// The words that may name a file, for finding the line to blame.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split([' ', '\n', '(', ')'])
    }

    /// Builders are given absolute paths, but a report names files from the repository's root.
    pub fn relative_to(self, root: &Path) -> Self {
        Self(self.0.replace(&format!("{}{MAIN_SEPARATOR}", root.display()), ""))
    }

    /// A build in a temporary copy is reported as if it had run in place.
    pub fn without(self, scratch: &Path) -> Self {
        Self(self.0.replace(&*scratch.to_string_lossy(), ""))
    }

    pub fn matches(&self, pattern: &Regex) -> bool {
        pattern.is_match(&self.0)
    }

    /// On one line, without the warnings before it, and cut where it starts to quote an object.
    pub fn shown(&self, secrets: Secrets) -> String {
        let said = ["Error: ", "error: "].iter().find_map(|start| self.0.split_once(start));
        let said = said.map_or(self.0.as_str(), |(_, error)| error);
        let said = QUOTED_INPUT.replace_all(said, format!("${{1}}${{2}}${{3}}${{4}}{HIDDEN}"));
        let values = secrets.values.into_iter().filter(|value| !secrets.public.contains(value)).collect_vec();
        let all_values = values.join("\n").to_lowercase();
        let said = Values::new(values).hide(&said[..said.floor_char_boundary(16 * MAX_SHOWN_BYTES)]);
        // A template can cut a value up, or change its case.
        let said = UNUSUAL_WORD.replace_all(&said, |found: &regex::Captures| {
            let word = found[0].trim_matches('"');
            let is_part_of_value = word.len() >= 3
                && !secrets.public.contains(word)
                && all_values.contains(&word.to_lowercase());
            if is_part_of_value { found[0].replace(word, HIDDEN) } else { found[0].to_owned() }
        });
        let quotes = ["{\"", "map[", "\napiVersion:", "\nUse --debug"];
        let end = quotes.iter().filter_map(|quote| said.find(quote)).fold(MAX_SHOWN_BYTES, usize::min);
        match said[..said.floor_char_boundary(end)].split_whitespace().join(" ") {
            shown if shown.is_empty() => "its message starts by quoting an object, so it is not shown".into(),
            shown => shown,
        }
    }
}

/// The values in a build's input that may end up in a Secret.
#[derive(Default)]
pub struct Secrets {
    values: Vec<String>,
    /// Keys and file names. To hide a value that equals one would give it away.
    public: HashSet<String>,
}

/// Which of a file's values may be secret.
#[derive(Clone, Copy, PartialEq)]
pub enum Holding {
    /// It has manifests, patches or generators, which say what is a Secret's.
    Manifests,
    /// A chart may put any of its values in a Secret.
    ChartValues,
}

impl Secrets {
    pub fn add_file(&mut self, path: &Path, holding: Holding) {
        self.add_names(path);
        let mut bytes = Vec::new();
        // A file that cannot be read cannot be quoted either. One that is not UTF-8 can.
        if path.is_file()
            && fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)).is_ok()
        {
            self.add_text(&String::from_utf8_lossy(&bytes), holding);
        }
    }

    pub fn add_names(&mut self, path: &Path) {
        self.public.extend(path.iter().map(|name| name.to_string_lossy().into_owned()));
    }

    pub fn add_text(&mut self, text: &str, holding: Holding) {
        for (start, end) in document_starts(text).into_iter().tuple_windows() {
            for document in documents(&text[start..end]) {
                match document {
                    Ok((root @ Node { value: Value::Map(_) | Value::List(_), .. }, _)) => {
                        self.add_node(&root, holding == Holding::ChartValues);
                    }
                    // It is an env file, a key, or broken YAML.
                    _ => text[start..end].lines().for_each(|line| self.add_line(line)),
                }
            }
        }
    }

    /// Adds a value, in each form that a builder may print.
    pub fn add_value(&mut self, value: &str) {
        for form in value.lines().map(str::trim).chain([value]) {
            self.values.extend([form.into(), form.escape_debug().to_string().replace("\\'", "'")]);
        }
        self.values.push(STANDARD.encode(value));
    }

    /// Adds the value of `KEY=VALUE` or `KEY: VALUE`, and the whole of any other line.
    pub fn add_line(&mut self, line: &str) {
        let value = line.split_once(['=', ':']).map(|(_, value)| value.trim());
        self.add_value(value.filter(|value| !value.is_empty()).unwrap_or(line).trim_matches(['"', '\'']));
    }

    fn add_node(&mut self, node: &Node, is_secret: bool) {
        match &node.value {
            Value::List(items) => items.iter().for_each(|item| self.add_node(item, is_secret)),
            Value::Map(entries) => {
                let object = At::new(node);
                let patches_data = object.get("path").str().split('/').nth(1).is_some_and(is_data);
                for entry in entries {
                    let key = entry.key.as_str();
                    let holds_values = key == "literals"
                        || (is_data(key) && object.get("kind").str() != "ConfigMap")
                        || (patches_data && key == "value");
                    // `{password:hunter2}`, without its space, is a key.
                    if is_secret && matches!(entry.value.value, Value::Null) {
                        self.add_line(key);
                    } else {
                        self.public.insert(key.into());
                    }
                    self.add_node(&entry.value, is_secret || holds_values);
                }
            }
            Value::Text(text) if is_secret => {
                self.add_value(text);
                self.add_line(text);
            }
            Value::Text(inline) if inline.contains(['\n', '{']) => {
                for (root, _) in
                    documents(inline).flatten().filter(|(root, _)| At::new(root).text().is_none())
                {
                    self.add_node(&root, false);
                }
            }
            Value::Int(_) | Value::Float(_) if is_secret => self.add_value(&node.to_json().to_string()),
            _ => {}
        }
    }
}
