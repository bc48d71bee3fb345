//! Fills an ApplicationSet's parameters into its template.
//!
//! A plain reference is looked up here. Any other Go template is rendered by Helm, which has the same functions.

use std::{collections::BTreeMap, fs, sync::LazyLock};

use itertools::Itertools;
use regex::{Captures, Regex};
use serde_json::{Value as Json, json};

use crate::source::{
    build::{Failure, Programs, helm},
    interrupt::ScratchFolder,
};

static ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\{\{(.*?)\}\}").expect("the pattern is valid"));
/// `.a.b`, or `index .a.b 1`.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:\.([\w.]+)|index \.([\w.]+) (\d+))$").expect("the pattern is valid"));
/// Argo CD's one function that Helm lacks and that templates commonly use.
const NORMALIZE: &str = r#"{{ define "normalize" }}{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}"#;

pub(super) struct Templates<'a> {
    pub are_go_templates: bool,
    programs: &'a Programs,
}

/// A name as Argo CD makes it fit for an object.
pub(super) fn normalized(name: &str) -> String {
    name.to_lowercase()
        .replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "-")
        .trim_matches(['-', '.'])
        .into()
}

/// Each scalar, by its keys and indices with dots between them.
pub(super) fn flattened(parameters: &Json) -> BTreeMap<String, String> {
    fn add(path: String, value: &Json, flat: &mut BTreeMap<String, String>) {
        let below = |key: &dyn std::fmt::Display| {
            if path.is_empty() { key.to_string() } else { format!("{path}.{key}") }
        };
        match value {
            Json::Object(fields) => fields.iter().for_each(|(key, value)| add(below(key), value, flat)),
            Json::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| add(below(&index), item, flat))
            }
            Json::String(text) => _ = flat.insert(path, text.clone()),
            other => _ = flat.insert(path, other.to_string()),
        }
    }
    let mut flat = BTreeMap::new();
    add(String::new(), parameters, &mut flat);
    flat
}

/// A copy in which each key and text that has an action is replaced.
fn with_texts(value: &Json, replace: &mut impl FnMut(&str) -> String) -> Json {
    let mut of_text = |text: &String| if text.contains("{{") { replace(text) } else { text.clone() };
    match value {
        Json::String(text) => of_text(text).into(),
        Json::Array(items) => items.iter().map(|item| with_texts(item, replace)).collect(),
        Json::Object(fields) => {
            let keys = fields.keys().map(of_text).collect_vec();
            keys.into_iter()
                .zip(fields.values())
                .map(|(key, value)| (key, with_texts(value, replace)))
                .collect()
        }
        other => other.clone(),
    }
}

impl<'a> Templates<'a> {
    pub fn of(spec: &Json, programs: &'a Programs) -> Self {
        Self { are_go_templates: spec["goTemplate"] == true, programs }
    }

    /// The template once for each set of parameters.
    pub fn render(&self, template: &Json, sets: &[Json]) -> Result<Vec<Json>, Failure> {
        let mut is_whole = true;
        let rendered = sets.iter().map(|set| self.look_up(template, set, &mut is_whole)).collect();
        // Without Go templates, Argo CD leaves an unknown parameter as it stands.
        if is_whole || !self.are_go_templates { Ok(rendered) } else { self.with_helm(template, sets) }
    }

    /// Like `render`, but a git generator's `values` are left for its own parameters to fill in.
    pub fn render_generator(&self, generator: &Json, sets: &[Json]) -> Result<Vec<Json>, Failure> {
        let mut generator = generator.clone();
        let values = generator.pointer_mut("/git/values").map(Json::take);
        let mut rendered = self.render(&generator, sets)?;
        for (generator, set) in rendered.iter_mut().zip(sets) {
            values
                .iter()
                .for_each(|values| generator["git"]["values"] = self.look_up(values, set, &mut true));
        }
        Ok(rendered)
    }

    fn look_up(&self, template: &Json, set: &Json, is_whole: &mut bool) -> Json {
        let flat = flattened(set);
        let mut value = |action: &Captures| {
            let key = match action[1].trim() {
                written if !self.are_go_templates => Some(written.into()),
                written => REFERENCE
                    .captures(written)
                    .map(|found| found.iter().skip(1).flatten().map(|part| part.as_str()).join(".")),
            };
            let value = key.and_then(|key| flat.get(&key));
            *is_whole &= value.is_some();
            value.cloned().unwrap_or_else(|| action[0].into())
        };
        with_texts(template, &mut |text| ACTION.replace_all(text, &mut value).into_owned())
    }

    /// Renders a chart that has each text as a named template, and prints all the results as JSON.
    fn with_helm(&self, template: &Json, sets: &[Json]) -> Result<Vec<Json>, Failure> {
        static CALL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"([{(| ])normalize\b").expect("the pattern is valid"));
        let mut texts = Vec::new();
        with_texts(template, &mut |text| {
            texts.push(
                ACTION
                    .replace_all(text, |action: &Captures| {
                        CALL.replace_all(&action[0], r#"${1}include "normalize""#).into_owned()
                    })
                    .into_owned(),
            );
            String::new()
        });
        let definitions = texts
            .iter()
            .enumerate()
            .map(|(number, text)| format!(r#"{{{{ define "{number}" }}}}{text}{{{{ end }}}}"#))
            .join("");
        let calls = (0..texts.len()).map(|number| format!(r#"(include "{number}" .)"#)).join(" ");
        let output =
            format!(r#"texts: [{{{{ range .Values.sets }}}}{{{{ toJson (list {calls}) }}}},{{{{ end }}}}]"#);
        let chart = ScratchFolder::new().map_err(Failure::broken)?;
        fs::create_dir(chart.path().join("templates")).map_err(Failure::broken)?;
        let files = [
            ("Chart.yaml", "{apiVersion: v2, name: set, version: 1.0.0}"),
            ("templates/_texts.tpl", &(definitions + NORMALIZE)),
            ("templates/output.yaml", &output),
        ];
        files
            .iter()
            .try_for_each(|(name, text)| fs::write(chart.path().join(name), text))
            .map_err(Failure::broken)?;
        let printed = helm::render_scratch(self.programs, chart.path(), &json!({"sets": sets}).to_string());
        let not_understood = || {
            Failure::not_built(
                "its template could not be rendered",
                "save what `argocd appset generate -o yaml` prints in the checkout",
            )
        };
        let printed = printed.map_err(|failure| {
            if matches!(failure, Failure::Broken(_)) { not_understood() } else { failure }
        })?;
        let printed: BTreeMap<String, Vec<Vec<String>>> =
            serde_yaml::from_str(&printed).map_err(|_| not_understood())?;
        let of_set = |texts: Vec<String>| {
            let mut texts = texts.into_iter();
            with_texts(template, &mut |_| texts.next().unwrap_or_default())
        };
        Ok(printed.into_values().flatten().map(of_set).collect())
    }
}
