//! Every `$ kubectl placement` example in the manual is real output. `UPDATE_DOCS=1` rewrites them.

use std::{env, fs, path::Path};

use crate::support::*;

const PROMPT: &str = "$ kubectl placement ";

/// The page with each example's output replaced by what the command prints now.
fn refreshed(page: &str, sandbox: &Sandbox) -> String {
    let (mut fresh, mut in_output) = (String::new(), false);
    for line in page.lines() {
        in_output &= line != "```";
        if let Some(arguments) = line.strip_prefix(PROMPT) {
            let run = sandbox.placement(arguments);
            fresh += &format!("{line}\n{}{}", run.stdout, run.stderr);
            in_output = true;
        } else if !in_output {
            fresh += &format!("{line}\n");
        }
    }
    fresh
}

fn files_in(folder: &Path) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
}

fn pages(root: &Path) -> impl Iterator<Item = std::path::PathBuf> {
    let manual = files_in(&root.join("docs")).filter(|path| path.extension().is_some_and(|end| end == "md"));
    manual.chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| root.join(name)))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for path in pages(Path::new(env!("CARGO_MANIFEST_DIR"))) {
        for found in link.captures_iter(&fs::read_to_string(&path).unwrap()) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has_heading = |wanted: regex::Match| {
                let page = fs::read_to_string(&target).unwrap();
                page.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has_heading) {
                broken.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_examples_are_real_output() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sandbox = Sandbox::offline();
    for example in files_in(&root.join("docs/examples")) {
        sandbox.write(example.file_name().unwrap().to_str().unwrap(), fs::read_to_string(&example).unwrap());
    }
    for path in pages(root) {
        let page = fs::read_to_string(&path).unwrap();
        let fresh = refreshed(&page, &sandbox);
        if env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, fresh).unwrap();
        } else {
            assert!(page == fresh, "{} is stale; run UPDATE_DOCS=1 cargo test manual", path.display());
        }
    }
}
