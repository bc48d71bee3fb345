//! Holds what a browser shows of `-o html` to `-o json`.

use itertools::Itertools;
use serde_json::Value;

use super::page::on_demo;
use crate::support::*;

/// The JSON report, and what a reader of the page sees.
fn both(question: &str) -> Option<(Value, Value)> {
    let seen = browser::probed(&on_demo(&format!("{question} -o html")).stdout, "")?;
    let report = on_demo(&format!("{question} -o json")).json();
    for command in commands(&report) {
        assert!(text(&seen["printed"]).contains(command), "the printed page lacks {command}");
    }
    Some((report, seen))
}

/// Every command anywhere in this part of a report.
fn commands(part: &Value) -> Vec<&str> {
    let within = part
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain(part.as_array().into_iter().flatten());
    part["commands"].as_array().into_iter().flatten().map(text).chain(within.flat_map(commands)).collect()
}

fn name_of(object: &Value) -> String {
    format!("{}/{}", text(&object["namespace"]), text(&object["name"]))
}

/// The nodes of which the map says something that starts with these words.
fn nodes_saying<'a>(map: &'a Value, words: &str) -> Vec<&'a str> {
    let nodes = map["nodes"].as_object().unwrap().iter();
    nodes.filter(|(_, said)| text(said).starts_with(words)).map(|(node, _)| node.as_str()).sorted().collect()
}

fn sorted(names: &Value) -> Vec<&str> {
    items(names).iter().map(text).sorted().collect()
}

#[test]
fn each_row_of_explain_opens_its_own_fixes_and_each_node_has_its_own_reasons() {
    let Some((report, seen)) = both("explain -A") else { return };
    let pods = items(&report["pods"]).iter().map(|pod| (name_of(&pod["owner"]), pod));
    let entries = pods.chain(items(&report["workloads"]).iter().map(|one| (name_of(one), one))).collect_vec();
    assert_eq!(items(&seen["rows"]).len(), entries.iter().map(|(name, _)| name).unique().count());
    for row in items(&seen["rows"]) {
        assert_eq!(row["isLinked"], true, "{row}");
        for (name, entry) in &entries {
            let has_them = commands(entry)
                .iter()
                .filter(|command| command.contains(" -n "))
                .map(|command| text(&row["text"]).contains(command))
                .collect_vec();
            assert!(has_them.iter().all(|has| *has == (row["name"] == *name)), "{name} in {row}");
        }
    }
    let drawn = items(&seen["maps"]).iter().filter_map(|map| {
        let name = text(&map["title"]).split_once(": pod ")?.1;
        Some((map, items(&report["pods"]).iter().find(|pod| pod["name"] == name).unwrap()))
    });
    let drawn = drawn.collect_vec();
    assert_eq!(drawn.len(), 4);
    for (map, pod) in drawn {
        assert_eq!(nodes_saying(map, "it fits"), sorted(&pod["feasibleNodes"]));
        for group in items(&pod["groups"]) {
            for (node, word) in
                sorted(&group["nodes"]).into_iter().cartesian_product(["taint", "gpu", "cordon"])
            {
                let said = text(&map["nodes"][node]);
                assert!(
                    !said.contains(word) || group["blockers"].to_string().contains(word),
                    "{node}: {said}"
                );
            }
        }
    }
}

#[test]
fn each_row_of_an_audit_opens_its_own_finding() {
    let Some((report, seen)) = both("audit -A") else { return };
    let names =
        items(&report["workloads"]).iter().flat_map(|one| vec![name_of(one); items(&one["findings"]).len()]);
    let rows = items(&seen["rows"]);
    assert_eq!(
        rows.iter().map(|row| text(&row["name"])).sorted().collect_vec(),
        names.sorted().collect_vec()
    );
    for row in rows {
        let (headline, finding) = (text(&row["text"]).lines().next().unwrap(), text(&row["cells"][0]));
        assert!(headline.contains(text(&row["name"]).split_once('/').unwrap().1), "{row}");
        for word in ["come back", "drain", "rollout"] {
            assert_eq!(headline.contains(word), finding.contains(word), "{row}");
        }
        assert_eq!(row["isLinked"], true, "{row}");
    }
}

#[test]
fn the_map_of_a_drain_marks_the_drained_nodes() {
    let Some((report, seen)) = both("drain-simulate web-1 web-2 --ignore-daemonsets") else { return };
    assert_eq!(nodes_saying(&seen["maps"][0], "under maintenance"), sorted(&report["nodes"]));
    for pod in items(&report["pods"]).iter().filter(|pod| pod["outcome"] != "stays") {
        assert!(text(&seen["printed"]).contains(&name_of(pod)), "{pod}");
    }
}

#[test]
fn the_map_of_shrink_marks_the_nodes_that_can_go() {
    let Some((report, seen)) = both("shrink") else { return };
    assert_eq!(nodes_saying(&seen["maps"][0], "can go"), sorted(&report["together"]["removable"]));
    assert_eq!(nodes_saying(&seen["maps"][0], "").len(), items(&report["nodes"]).len());
}

#[test]
fn the_map_of_an_upgrade_marks_each_wave() {
    let Some((report, seen)) = both("plan-upgrade db-1 web-1 web-2 web-3") else { return };
    let waves = items(&report.get("afterFixes").unwrap_or(&report)["waves"]);
    assert!(!waves.is_empty(), "{report}");
    for (at, wave) in waves.iter().enumerate() {
        assert_eq!(nodes_saying(&seen["maps"][0], &format!("wave {}", at + 1)), sorted(&wave["nodes"]));
    }
}

#[test]
fn each_finding_of_a_manifest_has_its_code_frame() {
    let Some((report, seen)) = both("check-manifest checkout.yaml --replicas 14") else { return };
    let [found] = items(&report["diagnostics"]) else { panic!("{report}") };
    for part in [text(&found["message"]), &format!("{} |", found["line"]), "^^^^"] {
        assert!(text(&seen["printed"]).contains(part), "{part}");
    }
}

#[test]
fn a_link_restores_the_filter_the_order_and_the_open_row() {
    let page = on_demo("explain -A -o html").stdout;
    let Some(seen) = browser::probed(&page, "namespace=shop&sort=0.1.down") else { return };
    let names = items(&seen["shown"]).iter().map(|row| text(&row["name"])).collect_vec();
    assert_eq!(names, ["shop/search", "shop/recommender", "shop/checkout"]);

    let seen = browser::probed(&page, "open=s2").unwrap();
    assert_eq!(items(&seen["shown"]).iter().positions(|row| row["isOpen"] == true).collect_vec(), [1]);
    assert_eq!(seen["focused"], "s2");
}
