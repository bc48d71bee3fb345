//! The snapshot reader, against parsers that read a file whole.

use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::*;
use crate::{fuzz, source::json::Items};

/// Every object that `read` finds, in a fixed order.
fn objects(read: impl FnOnce(&mut dyn FnMut(Found)) -> Result<(), ReadError>) -> Result<Vec<String>, String> {
    let mut objects = Vec::new();
    let result = read(&mut |found| {
        if let Found::Object(object) = found {
            objects.push(object.to_json().to_string());
        }
    });
    objects.sort();
    result.map(|()| objects).map_err(|error| error.to_string())
}

fn streamed(text: impl Read) -> Result<Vec<String>, String> {
    objects(|found| read(text, true, found))
}

/// None if `serde_yaml` refuses the text, or if what has `items` is no list: a stream learns that too late.
fn whole_yaml(text: &[u8]) -> Option<Result<Vec<String>, String>> {
    let parse = |document| {
        let mut yaml: serde_yaml::Value = serde::Deserialize::deserialize(document).ok()?;
        yaml.apply_merge().ok()?;
        let is_list = yaml["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        serde_json::to_value(&yaml).ok().filter(|_| is_list || yaml.get("items").is_none())
    };
    let parsed: Vec<Value> = serde_yaml::Deserializer::from_slice(text).map(parse).collect::<Option<_>>()?;
    Some(objects(|found| {
        let mut documents = Documents::new(crate::source::json::Digests::All, found);
        parsed
            .into_iter()
            .filter(|one| !one.is_null())
            .try_for_each(|one| documents.document(one, Items::Mixed))
    }))
}

const YAML: [&str; 4] = [
    "apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Node\n  metadata:\n    labels: &l\n      a: on\n      b: 007\n    \
     name: n\n  status:\n    allocatable: {cpu: 1.5, pods: '9'}\n- kind: Pod\n  metadata: {name: p, labels: *l}\n  \
     status:\n    message: |\n      é\n      - x\nkind: List\n",
    "items:\n  - metadata: {name: p}\n  - metadata: {name: q}\n    spec: {priority: -5}\nkind: PodList\n",
    "# c\n---\nkind: PodList\nitems: [{metadata: {name: p}}]\n---\n---\nkind: Node\nmetadata:\n  name: \"n\"\n...\n",
    "{kind: List, items: [{kind: List, items: &i [{kind: Node, metadata: {name: n}}]}, {kind: NodeList, items: *i}]}",
];

const JSON: [&str; 3] = [
    "{\"apiVersion\": \"v1\",\n\"items\": [\n{\"apiVersion\": \"v1\", \"kind\": \"Node\",\n\"metadata\": {\"name\": \"né\"},\n\
     \"status\": {\"allocatable\": {\"cpu\": 1.5e0}}},\n{\"apiVersion\": \"apps/v1\", \"kind\": \"Deployment\",\n\
     \"spec\": {\"replicas\": 2, \"template\": {\"spec\": null}}}\n],\n\"kind\": \"List\"}\n",
    "{\"kind\":\"PodList\",\"items\":[{\"metadata\":{\"name\":\"p\"},\n\"spec\":{\"priority\":-5}}]}\n{\"kind\":\"Node\"}",
    "{\"kind\":\"List\",\"placementSnapshot\":{\"formatVersion\":1,\"time\":\"2026-01-01T00:00:00Z\",\n\
     \"kubernetesVersion\":\"1.34.0\",\"coverage\":{\"Pod\":\"all\"}},\"size\":12,\"items\":[\n]}",
];

#[test]
fn streamed_yaml_reads_as_it_does_whole() {
    for text in YAML.into_iter().chain([include_str!("../demo.yaml")]) {
        let found = streamed(text.as_bytes()).unwrap();
        assert!(found.len() >= 2, "{text}");
        assert_eq!(Some(Ok(found)), whole_yaml(text.as_bytes()), "{text}");
    }
}

#[test]
fn a_yaml_item_is_handed_on_before_the_rest_is_read() {
    let text = format!("items:\n{}kind: List\n", "- {kind: Node, metadata: {name: n}}\n".repeat(10_000));
    let (mut unread, mut found) = (text.as_bytes(), 0);
    // The limit ends the text early, as a slow pipe would seem to.
    assert!(read(unread.by_ref().take(20_000), false, |_| found += 1).is_err());
    assert!(found > 500, "{found}");
}

#[test]
fn a_line_separator_does_not_swallow_the_next_yaml_item() {
    let text = "items:\n- kind: Node\n  note: |\n    a\u{2028}- kind: Pod\nkind: List\n";
    assert_eq!(streamed(text.as_bytes()).unwrap().len(), 2);
}

#[test]
fn broken_yaml_names_its_line() {
    let bomb = (1..12).map(|n| format!("a{n}: &a{n} [{}], ", format!("*a{}, ", n - 1).repeat(9))).join("");
    for (item, cause) in [
        ("{kind: Node]".into(), ""),
        ("{kind: Pod, metadata: {name: p},\n  spec: {priority: high}}".into(), "Pod \"p\""),
        (format!("{{a0: &a0 x, {bomb}}}"), "aliases expand"),
        ("[".repeat(201) + &"]".repeat(201), "levels deep"),
    ] {
        let error = streamed(format!("items:\n- kind: Node\n- {item}\nkind: List\n").as_bytes()).unwrap_err();
        assert!(error.contains(cause) && error.ends_with("at line 3"), "{error}");
    }
}

#[test]
fn fuzz_the_snapshot_reader() {
    let words = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        ": ",
        "\"",
        "'",
        "\\",
        "- ",
        "  ",
        "#",
        "---\n",
        "&l ",
        "*l",
        "null",
        "-",
        "1e999",
        "0",
        "items",
        "List",
        "\"items\":[],",
        "\"kind\":\"Pod\",",
        "kind: Pod\n",
        "|",
        "<<: ",
    ];
    fuzz::bytes(&[&YAML[..], &JSON[..]].concat(), &words, |input| {
        let found = streamed(input);
        if !input.starts_with(b"{\"") {
            // The two parsers differ on odd scalars, but must agree on how many objects there are.
            if let (Ok(found), Some(Ok(whole))) = (found, whole_yaml(input)) {
                assert_eq!(found.len(), whole.len());
            }
            return;
        }
        let in_steps = |step| {
            objects(|found| {
                Documents::new(crate::source::json::Digests::All, found).stream(&mut Window::new(input, step))
            })
        };
        assert_eq!(in_steps(1 + input.len() % 7), found);
        let mistake =
            serde_json::Deserializer::from_slice(input).into_iter::<IgnoredAny>().find_map(Result::err);
        if let Some(mistake) = mistake {
            let error = found.expect_err("broken JSON is accepted");
            let line =
                error.rsplit_once("at line ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
            // An object before the mistake may be refused first.
            assert!(line.is_none_or(|line: usize| line <= mistake.line()), "{error}, but {mistake}");
        }
    });
}
