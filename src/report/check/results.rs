//! What the formats share: findings in order and in place, and each object's status. All text here is safe to show.

use std::ops::Range;

use itertools::Itertools;
use serde::Serialize;

use super::{
    Checked,
    env::Environment,
    place::{Cursor, Excerpt},
};
use crate::{
    escape::{self, escaped},
    findings::Code,
    manifest::{
        Diagnostic, File, Manifest, Refused, Severity, Span, Standing, document_starts,
        secrets::{HIDDEN, Values, may_hold_secret},
        trace::{Origin, Sources, helm_template},
    },
    parallel,
    sorting::{OrderSlice, Ordered},
};

/// Of a name, a kind or a template. Each is repeated with every finding, and valid ones are shorter.
const MAX_NAME_LENGTH: usize = 300;

/// Messages in a server's words, which may repeat any part of the object.
const RELAYED: [Code; 3] = [Code::ServerRefused, Code::ServerWarning, Code::AdmissionDenied];

#[derive(Default)]
pub struct Results {
    pub files: Vec<String>,
    /// By file and position.
    pub findings: Vec<Located>,
    pub resources: Vec<Resource>,
    pub known: usize,
}

/// A diagnostic at its line and column.
#[derive(Serialize)]
pub struct Located {
    pub severity: Severity,
    pub code: Code,
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The Helm template that the document came from. `line` still counts in `file`, the rendered text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    pub path: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refused>,
    /// The namespaces that the object is deployed to, by all the targets that have the finding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<usize>,
    /// For a line of a source file, the targets whose builds have the finding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    #[serde(skip)]
    pub source: Source,
    /// It is an error, or `--fail-on` matches it.
    #[serde(skip)]
    fails: bool,
}

pub enum Source {
    Quoted(Excerpt),
    /// It may hold a Secret's values.
    Withheld,
    /// The finding is about the file as a whole.
    Nowhere,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

/// An object, or an error that stands where one might have been.
pub struct Resource {
    pub file: String,
    pub object: Object,
    pub status: Status,
    pub is_object: bool,
    /// Its name is only the start of one.
    pub is_generated: bool,
    standing: Standing,
    /// Indices into `findings`.
    findings: Vec<usize>,
    /// Why it fails, if it stands for no part of a file.
    remark: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Status {
    #[serde(rename = "statusValid")]
    Valid,
    #[serde(rename = "statusInvalid")]
    Invalid,
    #[serde(rename = "statusError")]
    Error,
    #[serde(rename = "statusSkipped")]
    Skipped,
}

#[derive(Serialize)]
pub struct Summary {
    pub valid: usize,
    pub invalid: usize,
    pub errors: usize,
    pub skipped: usize,
}

impl Results {
    pub fn of(checked: &Checked) -> Self {
        let mut results = Self { known: checked.known, ..Self::default() };
        let files = checked.files.iter().ordered_by_key(|file| &file.name);
        for of_file in parallel::map_if_many(files, |file| Self::of_file(file, checked.failing)) {
            results.append(of_file);
        }
        results.files.dedup();
        if checked.files.iter().any(|file| !matches!(file.sources, Sources::None))
            || results.files.len() < checked.files.len()
        {
            results.merge_repeats();
        }
        results
    }

    /// Sorts the findings by their source files, and makes one of a mistake that several targets share.
    fn merge_repeats(&mut self) {
        let (mut merged, mut moved_to) = (Vec::<Located>::new(), vec![0; self.findings.len()]);
        let key = |one: &Located| {
            (one.file.clone(), one.line, one.column, one.severity, one.code, one.message.clone())
        };
        for (was, one) in std::mem::take(&mut self.findings)
            .into_iter()
            .enumerate()
            .ordered_by_cached_key(|(_, one)| key(one))
        {
            match merged.last_mut().filter(|last| key(last) == key(&one)) {
                Some(last) => {
                    last.targets = last.targets.drain(..).chain(one.targets).unique().collect();
                    last.namespaces = last.namespaces.drain(..).chain(one.namespaces).unique().collect();
                }
                None => merged.push(one),
            }
            moved_to[was] = merged.len() - 1;
        }
        self.resources
            .iter_mut()
            .flat_map(|resource| &mut resource.findings)
            .for_each(|at| *at = moved_to[*at]);
        self.findings = merged;
    }

    pub fn with_failures(mut self, remarks: impl Iterator<Item = String>) -> Self {
        self.resources
            .extend(remarks.map(|remark| Resource { remark: Some(remark), ..Resource::error("--fail-on") }));
        self
    }

    fn of_file(file: &File, failing: &[Code]) -> Self {
        let name = escaped(&file.name);
        let mut results = Self { files: vec![name.clone()], ..Self::default() };
        let fails = |found: &Diagnostic| found.severity == Severity::Error || failing.contains(&found.code);
        results.resources.extend(file.manifests.iter().map(|manifest| Resource {
            object: Object::of(manifest),
            status: Status::of(manifest.standing, manifest.diagnostics.iter().any(fails)),
            is_object: true,
            is_generated: manifest.name().is_empty() && manifest.at().path("metadata.generateName").is_set(),
            standing: manifest.standing,
            ..Resource::error(&name)
        }));

        let owned = file.manifests.iter().zip(0..).flat_map(|(manifest, owner)| {
            manifest.diagnostics.iter().map(move |diagnostic| (diagnostic, Some(owner)))
        });
        let mut all = file.diagnostics.iter().map(|diagnostic| (diagnostic, None)).chain(owned).collect_vec();
        if all.is_empty() {
            return results;
        }
        all.order_by_key(|(diagnostic, _)| (diagnostic.span.start, diagnostic.severity));
        let (text, starts) = (file.text.as_str(), document_starts(&file.text));
        let mut cursor = Cursor::new(text);
        for (document, found) in &all.into_iter().chunk_by(|(found, _)| document_at(&starts, found.span)) {
            let written = &text[document.clone()];
            let secrets = may_hold_secret(written).then(|| Values::of(written));
            let template = helm_template(written).map(shown_name);
            let environment = Environment::of(written);
            let last = document.start + written.trim_end().len();
            for (diagnostic, owner) in found {
                cursor.advance(text.floor_char_boundary(last.min(diagnostic.span.start as usize)));
                let source = match secrets {
                    _ if diagnostic.span == Span::default() => Source::Nowhere,
                    Some(_) => Source::Withheld,
                    None => {
                        Source::Quoted(cursor.excerpt(diagnostic.span, &environment.masked, document.start))
                    }
                };
                let may_quote_env = RELAYED.contains(&diagnostic.code)
                    || environment.covers((diagnostic.span.start as usize).saturating_sub(document.start));
                let hidden = || secrets.iter().chain(may_quote_env.then_some(&environment.values));
                let shown =
                    |text: &str| escaped(&hidden().fold(text.to_owned(), |text, values| values.hide(&text)));
                let Diagnostic { path, detail, help, refusal, .. } = diagnostic;
                let mut finding = Located {
                    namespaces: (owner.map(|owner| file.namespace_of(&file.manifests[owner])).into_iter())
                        .filter(|namespace| !namespace.is_empty())
                        .map(shown_name)
                        .collect(),
                    pods: diagnostic.pods,
                    targets: Vec::new(),
                    severity: diagnostic.severity,
                    code: diagnostic.code,
                    file: name.clone(),
                    line: cursor.line,
                    column: cursor.column,
                    template: template.clone().filter(|_| !matches!(source, Source::Nowhere)),
                    path: shown(path),
                    message: shown(&diagnostic.message),
                    detail: detail.as_ref().map(|detail| escape::lines(&detail.text).map(shown).join("\n")),
                    help: help.as_ref().map(|help| escape::lines(help).map(shown).join("\n")),
                    object: owner.map(|owner| {
                        let written = results.resources[owner].object.clone();
                        // The namespace decides a refusal, so it is named even where `-n` gave it.
                        let home = refusal.as_ref().map(|refused| shown(&refused.object.namespace));
                        Object { namespace: home.unwrap_or(written.namespace), ..written }
                    }),
                    refusal: refusal.as_deref().map(|refused| Refused {
                        checks: refused.checks.iter().map(|check| shown(check)).collect(),
                        ..refused.clone()
                    }),
                    source,
                    fails: fails(diagnostic),
                };
                if let Some(origin) = &diagnostic.origin {
                    let is_from_values = matches!(&file.sources, Sources::Chart(chart) if !chart.templates.values().any(|template| template.name == origin.file.name));
                    finding.move_to(origin, secrets.is_some(), is_from_values);
                }
                let findings = vec![results.findings.len()];
                match owner {
                    Some(owner) => results.resources[owner].findings.extend(findings),
                    None if finding.fails => {
                        results.resources.push(Resource { findings, ..Resource::error(&name) })
                    }
                    None => {}
                }
                results.findings.push(finding);
            }
        }
        results
    }

    fn append(&mut self, Self { files, findings, mut resources, .. }: Self) {
        resources
            .iter_mut()
            .flat_map(|resource| &mut resource.findings)
            .for_each(|at| *at += self.findings.len());
        self.files.extend(files);
        self.findings.extend(findings);
        self.resources.extend(resources);
    }

    pub fn errors_of(&self, resource: &Resource) -> impl Iterator<Item = &Located> {
        resource.findings.iter().map(|&at| &self.findings[at]).filter(|found| found.fails)
    }

    /// All of a resource's errors on one line, after the words that kubeconform's users search for.
    pub fn message(&self, resource: &Resource) -> String {
        let kind = &resource.object.kind;
        let opening = match (resource.status, resource.standing) {
            (Status::Error, Standing::NoSchema) => Some(format!("could not find schema for {kind}")),
            (Status::Error, Standing::Rejected) => return format!("prohibited resource kind {kind}"),
            _ if self.errors_of(resource).any(|error| error.code == Code::YamlSyntax) => {
                Some("error unmarshalling resource".into())
            }
            _ => resource.remark.clone().or_else(|| {
                let missing = self
                    .errors_of(resource)
                    .filter(|error| error.code == Code::MissingKind)
                    .max_by_key(|error| &error.path)?;
                Some(format!("error while parsing: missing '{}' key", missing.path))
            }),
        };
        let errors = self.errors_of(resource).map(
            |Located { file, line, column, template, message, code, .. }| {
                let from = template.as_ref().map(|template| format!(" (rendered from {template})"));
                let from = from.or_else(|| (*file != resource.file).then(|| format!(" of {file}")));
                format!("line {line}:{column}{}: {message} [{code}]", from.unwrap_or_default())
            },
        );
        opening.into_iter().chain(errors).join("; ")
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

/// A position right at a `---` is where the document before it broke off.
fn document_at(starts: &[usize], span: Span) -> Range<usize> {
    let next = starts.partition_point(|&start| start < span.start as usize).max(1).min(starts.len() - 1);
    starts[next.saturating_sub(1)]..starts[next]
}

impl Located {
    /// Points the finding at the source line that set the field. Its message is not masked again: it stays as it was
    /// for the built document. `is_secret` says whether that document may hold a Secret.
    fn move_to(&mut self, Origin { file, span }: &Origin, is_secret: bool, is_from_values: bool) {
        let document = document_at(&document_starts(&file.text), *span);
        let (written, mut cursor) = (&file.text[document.clone()], Cursor::new(&file.text));
        cursor.advance(file.text.floor_char_boundary(span.start as usize));
        self.source = if *span == Span::default() {
            Source::Nowhere
        } else if is_secret
            || (is_from_values && self.message.contains(HIDDEN))
            || written.contains("secretGenerator")
            || may_hold_secret(written)
        {
            Source::Withheld
        } else {
            let mut excerpt = cursor.excerpt(*span, &Environment::of(written).masked, document.start);
            // A chart's inline values often end just above the path of an Application or a HelmRelease.
            excerpt.above.take_if(|_| matches!(self.code, Code::BuildFailed | Code::OutsideRepository));
            // Any other value of a chart may be a password.
            if is_from_values {
                excerpt.above.take_if(|above| !above.ends_with(':'));
                if let Some(start) = excerpt.before.rfind([',', '{', '[']) {
                    excerpt.before = format!("…{}", &excerpt.before[start + 1..]);
                }
                excerpt.after.clear();
            }
            Source::Quoted(excerpt)
        };
        self.targets = vec![std::mem::replace(&mut self.file, escaped(&file.name))];
        (self.line, self.column, self.template) = (cursor.line, cursor.column, None);
    }

    /// The message, after the object that it is about.
    pub fn title(&self) -> String {
        match self.object.as_ref().map(Object::label).filter(|label| !label.is_empty()) {
            Some(label) => format!("{label}: {}", self.message),
            None => self.message.clone(),
        }
    }

    /// With its help, on further lines.
    pub fn in_full(&self) -> String {
        [self.title()]
            .into_iter()
            .chain(self.detail.clone())
            .chain(self.help.iter().map(|help| format!("help: {help}")))
            .join("\n")
    }

    pub fn place(&self) -> String {
        let place = format!("{}:{}:{}", self.file, self.line, self.column);
        match &self.template {
            Some(template) => format!("{template}, as rendered at {place}"),
            None => place,
        }
    }

    /// The file that a code host should mark, and the line and column if they count in that file.
    pub fn anchor(&self) -> (&str, Option<(usize, usize)>) {
        match &self.template {
            Some(template) if self.file == "stdin" => (template, None),
            _ => (&self.file, Some((self.line, self.column))),
        }
    }

    /// How many characters of its line it marks.
    pub fn width(&self) -> usize {
        if let Source::Quoted(excerpt) = &self.source { excerpt.marked.chars().count().max(1) } else { 1 }
    }

    /// The severity as the text and SARIF both spell it.
    pub fn level(&self) -> &'static str {
        match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note | Severity::NotChecked => "note",
        }
    }
}

fn shown_name(text: &str) -> String {
    escaped(&text[..text.floor_char_boundary(MAX_NAME_LENGTH)])
}

impl Resource {
    fn error(file: &str) -> Self {
        Self {
            file: file.into(),
            object: Object::default(),
            status: Status::Error,
            is_object: false,
            is_generated: false,
            standing: Standing::Checked,
            findings: Vec::new(),
            remark: None,
        }
    }
}

impl Object {
    fn of(manifest: &Manifest) -> Self {
        Self {
            api_version: shown_name(manifest.api_version()),
            kind: shown_name(manifest.kind()),
            namespace: shown_name(manifest.namespace()),
            name: shown_name(manifest.name_or_prefix()),
        }
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.kind, self.name).trim().into()
    }
}

impl Status {
    fn of(standing: Standing, fails: bool) -> Self {
        match (standing, fails) {
            (Standing::Checked, false) => Self::Valid,
            (_, false) => Self::Skipped,
            (Standing::Checked | Standing::Skipped, true) => Self::Invalid,
            (Standing::NoSchema | Standing::Rejected, true) => Self::Error,
        }
    }

    pub fn fails(self) -> bool {
        matches!(self, Self::Invalid | Self::Error)
    }
}

impl Summary {
    pub fn of(resources: &[Resource]) -> Self {
        let count = |status| resources.iter().filter(|resource| resource.status == status).count();
        Self {
            valid: count(Status::Valid),
            invalid: count(Status::Invalid),
            errors: count(Status::Error),
            skipped: count(Status::Skipped),
        }
    }
}
