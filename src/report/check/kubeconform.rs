//! kubeconform's formats of one line per resource.

use anstyle::AnsiColor;

use super::{
    CheckStyle,
    results::{Object, Resource, Results, Status, Summary},
};

pub fn text(results: &Results, style: CheckStyle) -> String {
    listing(results, style, line)
}

pub fn pretty(results: &Results, style: CheckStyle) -> String {
    listing(results, style, pretty_line)
}

fn listing(results: &Results, style: CheckStyle, line: fn(&Results, &Resource) -> String) -> String {
    let listed = results.resources.iter().filter(|resource| style.verbose || resource.status.fails());
    listed.map(|resource| line(results, resource)).chain(style.summary.then(|| summary(results))).collect()
}

pub fn line(results: &Results, resource: &Resource) -> String {
    let (file, message) = (&resource.file, results.message(resource));
    let Object { kind, name, .. } = &resource.object;
    let name = if resource.is_generated { &format!("{name}{{{{ generateName }}}}") } else { name };
    match resource.status {
        Status::Valid => format!("{file} - {kind} {name} is valid\n"),
        Status::Invalid if kind.is_empty() => format!("{file} - failed validation: {message}\n"),
        Status::Invalid => format!("{file} - {kind} {name} is invalid: {message}\n"),
        Status::Error if kind.is_empty() || name.is_empty() => {
            format!("{file} - failed validation: {message}\n")
        }
        Status::Error => format!("{file} - {kind} {name} failed validation: {message}\n"),
        Status::Skipped => format!("{file} - {name} {kind} skipped\n"),
    }
}

fn pretty_line(results: &Results, resource: &Resource) -> String {
    let (object, message) = (&resource.object, results.message(resource));
    let (colour, mark, words) = match resource.status {
        Status::Valid => (AnsiColor::Green, '✔', format!("{} is valid", object.label())),
        Status::Invalid => (AnsiColor::Red, '✖', format!("{} is invalid: {message}", object.label())),
        Status::Error => {
            let detail = format!("{} {message}", object.name);
            (AnsiColor::Red, '✖', format!("{} failed validation: {}", object.kind, detail.trim_start()))
        }
        Status::Skipped => (AnsiColor::Yellow, '-', format!("{} skipped", object.label())),
    };
    let (colour, file) = (colour.on_default(), &resource.file);
    format!("{colour}{mark}{colour:#} {file}: {colour}{}{colour:#}\n", words.trim_start())
}

pub fn summary(results: &Results) -> String {
    let Summary { valid, invalid, errors, skipped } = Summary::of(&results.resources);
    // kubeconform writes zero in the singular.
    let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n > 1 { "s" } else { "" });
    let place = match results.files.as_slice() {
        [only] if only == "stdin" => "parsing stdin".into(),
        files => format!("in {}", count(files.len(), "file")),
    };
    let resources = count(results.resources.len(), "resource");
    format!(
        "Summary: {resources} found {place} - Valid: {valid}, Invalid: {invalid}, Errors: {errors}, Skipped: {skipped}\n"
    )
}

pub fn tap(results: &Results) -> String {
    // A bare `#` would start a directive, and `# TODO` makes a failure pass.
    let plain = |text: &str| text.replace('\\', "\\\\").replace('#', "\\#");
    let tests = results.resources.iter().zip(1..).map(|(resource, number): (_, usize)| {
        let Object { api_version, kind, namespace, name } = &resource.object;
        let (file, message) = (plain(&resource.file), plain(&results.message(resource)));
        let object = plain(&format!("{api_version}/{kind}/{namespace}/{name}"));
        match resource.status {
            Status::Valid => format!("ok {number} - {file} ({object})\n"),
            Status::Invalid => format!("not ok {number} - {file} ({object}): {message}\n"),
            Status::Error => format!("not ok {number} - {file}: {message}\n"),
            Status::Skipped => format!("ok {number} - {file} ({object}) # skip\n"),
        }
    });
    format!("TAP version 13\n{}1..{}\n", tests.collect::<String>(), results.resources.len())
}
