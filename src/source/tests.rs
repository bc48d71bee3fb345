//! Reading JSON through a window of any size, and template digests.

use serde_json::{Value, json};

use super::{
    digest,
    json::{Documents, Found},
    window::{ReadError, Window},
};

/// `Kind/name` of every object found.
fn read(text: &[u8], step: usize) -> Result<String, ReadError> {
    let mut names = Vec::new();
    let found = |found| {
        if let Found::Object(object) = found {
            names.push(format!("{}/{}", object.kind().name(), object.metadata().name));
        }
    };
    Documents::new(crate::source::json::Digests::All, found).stream(&mut Window::new(text, step))?;
    Ok(names.join(" "))
}

const NODE: &str = r#"{"apiVersion":"v1","kind":"Node","metadata":{"name":"né"}}"#;

fn list(items: &str) -> String {
    format!(r#"{{"apiVersion":"v1","size":-12.5e+3,"more":true,"items":[{items}],"kind":"List"}}"#)
}

#[test]
fn every_shape_reads_alike_wherever_the_window_ends() {
    let bare = r#"{"metadata":{"name":"p"}}"#;
    let kind_last = r#"{"spec":{"priority":-100},"metadata":{"name":"p"},"kind":"Pod","apiVersion":"v1"}"#;
    let nulls = r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p","labels":null},"spec":null}"#;
    let foreign = r#"{"apiVersion":"serving.knative.dev/v1","kind":"Service","spec":1.5}"#;
    for (case, text, want) in [
        ("one object", NODE.into(), "Node/né"),
        ("kind after spec", list(kind_last), "Pod/p"),
        ("null fields", list(nulls), "Pod/p"),
        ("no items", list(""), ""),
        ("null items", r#"{"kind":"List","items":null}"#.into(), ""),
        ("another group's kind", list(&format!("{foreign} , {NODE}")), "Node/né"),
        ("typed list", format!(r#"{{"kind":"PodList","apiVersion":"v1","items":[{bare}]}}"#), "Pod/p"),
        ("typed list, kind last", format!(r#"{{"items":[{bare}],"kind":"PodList"}}"#), "Pod/p"),
        ("typed list that no rule reads", format!(r#"{{"kind":"SecretList","items":[{bare}]}}"#), ""),
        ("list in a list", list(&list(NODE)), "Node/né"),
        ("concatenated", format!("{}\r\n{kind_last}{NODE}\n", list(NODE)), "Node/né Pod/p Node/né"),
    ] {
        for step in 1..=text.len() {
            assert_eq!(read(text.as_bytes(), step).unwrap(), want, "{case}, {step} bytes at a time");
        }
    }
}

#[test]
fn a_file_cut_anywhere_is_an_error() {
    let text = list(&format!("{NODE},{NODE}"));
    for end in 1..text.len() {
        for step in [1, 7, 4096] {
            assert!(read(&text.as_bytes()[..end], step).is_err(), "cut at {end}, {step} bytes at a time");
        }
    }
}

#[test]
fn a_mistake_reads_alike_wherever_the_window_ends() {
    for item in ["nulld", "truex", "12345"] {
        let text = format!(r#"{{"kind":"PodList","items":[{item}]}}"#);
        let error = |step| read(text.as_bytes(), step).unwrap_err().to_string();
        (1..text.len()).for_each(|step| assert_eq!(error(step), error(4096), "{step} bytes at a time"));
    }
}

#[test]
fn a_list_that_is_decoded_ahead_reads_as_it_does_item_by_item() {
    let nodes = (0..12_000).map(|at| NODE.replace("né", &format!("n{at}"))).collect::<Vec<_>>().join(",\n");
    let [ahead, one_by_one] = [200_000, 4096].map(|step| {
        let whole = read(list(&nodes).as_bytes(), step).unwrap();
        let broken = read(list(&nodes.replace(r#""n11000""#, "n11000")).as_bytes(), step).unwrap_err();
        (whole, broken.to_string())
    });
    assert_eq!(ahead, one_by_one);
    assert!(ahead.0.ends_with("Node/n11999") && ahead.1.contains("line 11001,"), "{}", ahead.1);
}

#[test]
fn a_form_feed_is_not_white_space() {
    assert!(read(list(&format!("\x0c{NODE}")).as_bytes(), 4096).is_err());
}

#[test]
fn a_syntax_error_is_placed_in_the_file_and_not_in_the_window() {
    let text = list(&format!("{NODE},\n{{\"kind\":\n?}}"));
    let at = text.find('?').unwrap() + 1;
    for step in 1..=text.len() {
        let error = read(text.as_bytes(), step).unwrap_err().to_string();
        assert!(
            error.ends_with(&format!("at line 3, byte {at} of the file")),
            "{step} bytes at a time: {error}"
        );
    }
}

#[test]
fn a_digest_ignores_defaults_and_nothing_else() {
    let written = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web"}]}});
    let digest = |patch: &Value| {
        let mut template = written.clone();
        json_patch::merge(&mut template, patch);
        digest::of_template(&template)
    };
    let spec = |fields: Value| json!({"spec": fields});
    let container = |fields: Value| spec(json!({"containers": [fields]}));
    let cpu = |amount: Value| container(json!({"resources": {"requests": {"cpu": amount}}}));
    let image = |name: &str| container(json!({"image": name}));
    let pulled = |name: &str, policy: &str| container(json!({"image": name, "imagePullPolicy": policy}));
    let defaults =
        json!({"dnsPolicy": "ClusterFirst", "securityContext": {}, "terminationGracePeriodSeconds": 30});
    for (case, one, other, same) in [
        ("pod defaults", json!({}), spec(defaults), true),
        ("hash label", json!({}), json!({"metadata": {"labels": {"pod-template-hash": "x"}}}), true),
        ("quantity spelling", cpu(json!(0.5)), cpu(json!("500m")), true),
        ("a port is no tag", image("host:5000/web"), pulled("host:5000/web", "Always"), true),
        ("alias", spec(json!({"serviceAccount": "a"})), spec(json!({"serviceAccountName": "a"})), true),
        ("other quantity", cpu(json!(1)), cpu(json!("1001m")), false),
        ("other pull policy", image("web:1"), pulled("web:1", "Always"), false),
        ("a zero that counts", json!({}), spec(json!({"terminationGracePeriodSeconds": 0})), false),
        ("a false that counts", json!({}), spec(json!({"automountServiceAccountToken": false})), false),
    ] {
        assert_eq!(digest(&one) == digest(&other), same, "{case}");
    }
}
