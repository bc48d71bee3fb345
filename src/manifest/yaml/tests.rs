//! The YAML reader, on text that is sound and text that is not.

use itertools::Itertools;
use serde_json::json;

use super::*;

fn read(text: &str) -> Vec<Result<serde_json::Value, &'static str>> {
    documents(text)
        .map(|document| document.map(|(root, _)| root.to_json()).map_err(|error| error.code.name()))
        .collect()
}

#[test]
fn scalars_are_typed_as_kubectl_types_them() {
    let text = "[yes, 'yes', Off, 0644, 0x1F, 1_000, 08, 1e3, 1.5, 1.2.3, ~, !!str 1, 0, 12:30, 2026-01-01]";
    let typed = json!([
        true,
        "yes",
        false,
        420,
        31,
        1000,
        8,
        1000,
        1.5,
        "1.2.3",
        null,
        "1",
        0,
        "12:30",
        "2026-01-01"
    ]);
    assert_eq!(read(text), [Ok(typed)]);
}

#[test]
fn merges_and_repeated_keys() {
    let text = "a: &a {x: 1, z: 1}\nb: {<<: *a, x: 2}\nc: 1\nc: 2";
    assert_eq!(read(text), [Ok(json!({"a": {"x": 1, "z": 1}, "b": {"x": 2, "z": 1}, "c": 2}))]);
    assert_eq!(
        documents(text).next().unwrap().unwrap().1.iter().map(|warning| warning.code.name()).collect_vec(),
        ["duplicate-key"]
    );
}

#[test]
fn a_bad_document_does_not_hide_the_next() {
    let bomb = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).join("");
    for (bad, code) in [
        ("a: [".into(), "yaml-syntax"),
        (format!("a0: &a0 x\n{bomb}"), "too-many-aliases"),
        ("[".repeat(201) + &"]".repeat(201), "too-deep"),
    ] {
        assert_eq!(read(&format!("{bad}\n---\nb: 1")), [Err(code), Ok(json!({"b": 1}))]);
    }
}

fn assert_placed(node: &Node, text: &str) {
    let written = |span: Span| text.get(span.start as usize..span.end as usize).expect("a span is text");
    let is_word = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    if let (Value::Text(value), written) = (&node.value, written(node.span)) {
        assert!(!is_word(written) || written == value.trim(), "{value:?} is placed at {written:?}");
    }
    for entry in node.entries() {
        let key = written(entry.key_span);
        let is_kept = is_word(key) && !["true", "false"].contains(&entry.key.as_str());
        assert!(!is_kept || key == entry.key.trim(), "{:?} is placed at {key:?}", entry.key);
        assert_placed(&entry.value, text);
    }
    node.items().iter().for_each(|item| assert_placed(item, text));
}

#[test]
fn fuzz_positions() {
    let samples = [
        "# é\nkind: Pod\nmetadata: &m\n  name: 'wéb'\n  labels: {a: b, \"c\": [d, 0x1F]}\nspec:\n  <<: *m\n  list:\n  - one\n  - two: |\n      😀\n    three: >-\n      x\n---\nkind: !!str Node\nkind: last\n",
        "{\"kind\": \"List\",\r\n\t\"items\": [{\"é\": \"\\u00e9\", \"b\": null}, -1.5e3]}\r\n",
        "%YAML 1.1\n---\n? key\n: value\nempty:\n...\n--- [a, {b: c}]\n",
    ];
    let words = [
        "{", "}", "[", "]", ",", ": ", "- ", "? ", "\"", "'", "\\", "#", "\n---\n", "&m ", "*m", "|", "<<: ",
        "!",
    ];
    crate::fuzz::text(&samples, &words, |text| {
        for document in documents(text) {
            let found = document.map_or_else(
                |refusal| vec![*refusal],
                |(root, warnings)| {
                    assert_placed(&root, text);
                    warnings
                },
            );
            for Diagnostic { span, finding, .. } in found {
                assert!(text.get(span.start as usize..span.end as usize).is_some(), "{finding:?}: {span:?}");
            }
        }
    });
}

#[test]
fn respelt_text_keeps_its_values_and_positions() {
    let text = r#"{a: "it\'s", b: 'c\', c: [d:, e\'f], last: here}"#;
    assert_eq!(read(text), [Ok(json!({"a": "it's", "b": "c\\", "c": ["d:", "e\\'f"], "last": "here"}))]);
    let json = r#"{"a": "\ud83d\ude00\ud83d\\ud83d", "last": "here"}"#;
    assert_eq!(read(json), [Ok(json!({"a": "😀\u{fffd}\\ud83d", "last": "here"}))]);
    for text in [text, json] {
        let Span { start, end } = documents(text).next().unwrap().unwrap().0.get("last").unwrap().span;
        assert_eq!(text[start as usize..end as usize].trim_matches('"'), "here");
    }
}

#[test]
fn a_tag_before_a_comma_is_an_error_and_no_panic() {
    assert_eq!(read("[!a, b]"), [Err("yaml-syntax")]);
}
