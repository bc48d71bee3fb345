//! `-o html`.

use base64::{Engine, engine::general_purpose::STANDARD};
use regex::Regex;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::explain;
use crate::support::*;

const QUESTIONS: [&str; 3] =
    ["explain -A", "drain-simulate db-1 web-1", "check-manifest checkout.yaml --replicas 14"];

pub(super) fn on_demo(arguments: &str) -> Run {
    let sandbox = Sandbox::offline();
    sandbox.write("checkout.yaml", include_str!("../../../docs/examples/checkout.yaml"));
    sandbox.placement(&format!("{arguments} --demo"))
}

fn captured<'a>(pattern: &str, page: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(page).map(|found| found.get(1).unwrap().as_str()).collect()
}

#[test]
fn a_page_is_whole_and_may_run_only_its_own_script() {
    for question in QUESTIONS {
        let run = on_demo(&format!("{question} -o html")).exits(on_demo(question).code);
        let page = &run.stdout;
        assert!(page.starts_with("<!DOCTYPE html>") && page.ends_with("</html>\n"), "{run}");
        let [script] = captured("(?s)<script>(.*?)</script>", page)[..] else { panic!("{run}") };
        let hash = STANDARD.encode(Sha256::digest(script.as_bytes()));
        assert!(page.contains("default-src 'none'") && page.contains(&format!("script-src 'sha256-{hash}'")));
        for target in captured(r#" (?:href|src)="([^"]*)""#, page) {
            assert!(page.contains(&format!(r#"id="{}""#, target.strip_prefix('#').unwrap())), "{target}");
        }
    }
}

#[test]
fn the_page_and_markdown_have_every_command_of_the_wide_text() {
    let [wide, page, markdown] =
        ["wide", "html", "markdown"].map(|format| on_demo(&format!("explain -A -o {format}")).stdout);
    let page = page.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let commands = captured(r"(?m)^ {5}(kubectl -n .*)$", &wide);
    assert!(!commands.is_empty());
    for command in commands {
        assert!(page.contains(command) && markdown.contains(command), "{command}");
    }
}

#[test]
fn nodes_are_drawn_once_by_pool_however_many_workloads_they_block() {
    let nodes = [("a", "web"), ("b", "db"), ("c", "web")].map(|(name, pool)| node(name).label("pool", pool));
    let pods =
        ["one", "two"].map(|name| pod(name).cpu("64").pod_spec(json!({"nodeSelector": {"pool": "web"}})));
    let page = explain(nodes.into_iter().chain(pods), "-o html").exits(1).stdout;
    assert_eq!(captured(r#"<i title="(\w+)""#, &page), ["b", "a", "c"]);
    assert_eq!(captured(r#"data-nodes="([^"]*)""#, &page), ["1-2", "0-0", "1-2", "0-0"]);
    assert_eq!(captured(r#"data-section="(\w+)""#, &page).len(), 2);
}

#[test]
fn a_workloads_table_does_not_list_every_node() {
    let nodes = (1..=40).map(|n| node(&format!("n{n:02}")).taint(&format!("key{}", n.max(20)), "yes"));
    explain(nodes.chain([pod("web")]), "-o html").exits(1).prints(&["n06 and 14 more", "9 more rows"]);
}

#[test]
fn a_drain_shows_the_load_before_and_after() {
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", list([node("a"), node("b"), pod("big").cpu("3800m").on("b")]).to_string());
    let page = sandbox.placement("drain-simulate a --snapshot cluster.json -o html").exits(0).stdout;
    assert_eq!(captured("<option>([^<]*)", &page), ["After a", "Before"]);
    assert_eq!(captured(r#"data-nodes="0-0"><i class="(\w+)""#, &page), ["drained", "load0"]);
    assert_eq!(captured(r#"data-nodes="1-1"><i class="(\w+)""#, &page), ["load3", "load3"]);
}

#[test]
fn a_rollout_has_a_timeline() {
    on_demo("check-manifest checkout.yaml -o html")
        .prints(&["<figcaption>deployment/checkout", r#"class="bar""#]);
}

#[test]
fn a_fix_outside_the_files_has_a_command_to_copy() {
    let mut world = World::of_nodes(&["a"]);
    let run = world.cpu_quota(500).ask("check-manifest app.yaml -o html", &[deployment("web", 2).cpu("1")]);
    let commands = captured("<pre>(.*?)</pre>", &run.stdout);
    assert!(commands[0].contains("patch resourcequota/cpu"), "{run}");
    assert!(run.stdout.contains("<br>Risk: "), "a risk stands with its fix: {run}");
}

#[test]
fn the_map_has_short_names_and_opens_on_the_worst_workload() {
    let mut world = World::of_nodes(&["a.example.com", "b.example.com"]);
    world.run(&deployment("degraded", 2).cpu("9"), &["a.example.com", ""]);
    world.run(&deployment("down", 1).cpu("9"), &[""]);
    let page = world.ask("explain -o html", &[]).stdout;
    assert_eq!(captured(r#"<i title="([^"]*)""#, &page), ["a", "b"]);
    assert_eq!(captured("<option[^>]*>([^:]*)", &page), ["deployment/down", "deployment/degraded"]);
}

#[test]
fn markup_from_a_cluster_stays_text() {
    let markup = r#""><img src=x onerror=alert(1)></title></script>"#;
    let hostile = node(markup).label("pool", markup).label("topology.kubernetes.io/zone", markup);
    let page = explain([hostile.taint(markup, markup), pod(markup)], "-o html").exits(1).stdout;
    assert!(page.contains("&quot;&gt;&lt;img") && !page.contains("<img"), "{page}");
    assert_eq!(captured("(</script>|</title>)", &page), ["</title>", "</script>"]);
}

#[test]
fn chromium_runs_the_script_under_the_policy() {
    let Some(run) = browser::rendered(&on_demo("explain -A -o html").stdout, "") else { return };
    assert!(!captured(r#"<i title="[^"]*" class="(closed)"#, &run.stdout).is_empty(), "{run}");
    run.prints(&[">Copy</button>"]);
}

#[test]
fn the_header_repeats_the_command_without_its_credentials() {
    for flags in [
        "--token hunter2",
        "--password=hunter2",
        "-s me:hunter2@127.0.0.1:1",
        "--server=https://me:hunter2@127.0.0.1:1",
    ] {
        let run = on_demo(&format!("explain -A {flags} -ohtml"))
            .prints(&["<code>kubectl placement explain-pending -A"]);
        assert!(!run.stdout.contains("hunter2"), "{flags}");
    }
}
