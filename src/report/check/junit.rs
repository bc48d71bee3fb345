//! JUnit XML in kubeconform's shape: a suite per file, and a case per resource.

use itertools::Itertools;

use super::results::{Object, Resource, Results, Status, Summary};
use crate::escape::xml;

pub fn render(results: &Results) -> String {
    let suites = results.resources.chunk_by(|a, b| a.file == b.file).zip(1..).map(|(resources, id): (_, usize)| {
        let (name, skipped) = (xml(&resources[0].file), Summary::of(resources).skipped);
        let cases = resources.iter().map(|resource| case(results, resource)).join("");
        let totals = totals(resources);
        format!("  <testsuite name=\"{name}\" id=\"{id}\" {totals} skipped=\"{skipped}\">\n{cases}  </testsuite>\n")
    });
    let (totals, suites) = (totals(&results.resources), suites.collect::<String>());
    format!("<testsuites name=\"kubectl-placement\" time=\"0\" {totals}>\n{suites}</testsuites>\n")
}

fn totals(resources: &[Resource]) -> String {
    let Summary { invalid, errors, skipped, .. } = Summary::of(resources);
    format!(r#"tests="{}" failures="{invalid}" errors="{errors}" disabled="{skipped}""#, resources.len())
}

fn case(results: &Results, resource: &Resource) -> String {
    let Object { api_version, kind, namespace, name } = &resource.object;
    let name = xml(&if namespace.is_empty() { name.clone() } else { format!("{namespace}/{name}") });
    let class = xml(&format!("{kind}@{api_version}"));
    let failure = |tag: &str| {
        let details =
            results.errors_of(resource).map(|it| format!("{}: {}", it.place(), it.in_full())).join("\n");
        let (message, details) = (xml(&results.message(resource)), xml(&details));
        format!("\n      <{tag} message=\"{message}\" type=\"\">{details}</{tag}>\n    ")
    };
    let inside = match resource.status {
        Status::Valid => String::new(),
        Status::Invalid => failure("failure"),
        Status::Error => failure("error"),
        Status::Skipped => "\n      <skipped message=\"\"></skipped>\n    ".into(),
    };
    format!("    <testcase name=\"{name}\" classname=\"{class}\" time=\"0\">{inside}</testcase>\n")
}
