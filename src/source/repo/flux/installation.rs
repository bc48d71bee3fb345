//! What a repository shows of the Flux that deploys it: its version, and the files that it never sees.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::Regex;

use super::sources::OWN_SOURCE;
use crate::source::{
    boundary::resolved,
    repo::tree::{Tree, folders_above},
};

/// The YAML among what source-controller leaves out, unless the source has an `ignore` of its own.
const LEFT_OUT_BY_DEFAULT: [&str; 12] = [
    ".github/",
    ".circleci/",
    ".travis.yml",
    ".gitlab-ci.yml",
    "appveyor.yml",
    ".drone.yml",
    "cloudbuild.yaml",
    "codeship-services.yml",
    "codeship-steps.yml",
    ".goreleaser.yml",
    ".sops.yaml",
    ".flux.yaml",
];

pub struct Installation {
    /// Every kustomize-controller in it fails a build on a variable that is not set.
    pub is_strict: bool,
    /// The rules of the repository's own source.
    of_source: Gitignore,
    has_rules_of_its_own: bool,
    /// Those of each `.sourceignore`, the innermost first.
    of_files: Vec<Gitignore>,
}

fn rules<'a>(folder: &Path, lines: impl IntoIterator<Item = &'a str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(resolved(folder));
    lines.into_iter().for_each(|line| _ = builder.add_line(None, line));
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Whether the rules leave a path out, if they say anything of it.
fn verdict(rules: &Gitignore, path: &Path) -> Option<bool> {
    let path = resolved(folders_above(path).next()?).join(path.file_name()?);
    let found = rules.matched_path_or_any_parents(path.strip_prefix(rules.path()).ok()?, path.is_dir());
    (!found.is_none()).then(|| found.is_ignore())
}

impl Installation {
    pub fn of(tree: &Tree) -> Self {
        static VERSION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"/kustomize-controller:v(\d+)\.(\d+)").expect("the pattern is valid")
        });
        const GATE: &str = "StrictPostBuildSubstitutions";
        let texts = || tree.files.values().map(|file| &file.text);
        let versions = texts()
            .flat_map(|text| VERSION.captures_iter(text))
            .map(|found| found.extract().1.map(|figure| figure.parse().unwrap_or(0_u32)));
        let is_gate = |state: &str| texts().any(|text| text.contains(&format!("{GATE}={state}")));
        let is_strict =
            !is_gate("false") && (is_gate("true") || versions.min().is_some_and(|oldest| oldest >= [1, 9]));

        let own_source = tree
            .manifests()
            .map(|(_, one)| one)
            .find(|one| one.kind() == "GitRepository" && one.name() == OWN_SOURCE);
        let own_rules = own_source.and_then(|source| source.at().path("spec.ignore").text());
        let of_source = match own_rules {
            Some(lines) => rules(&tree.root, lines.lines()),
            None => rules(&tree.root, LEFT_OUT_BY_DEFAULT),
        };
        let folders: std::collections::BTreeSet<PathBuf> =
            tree.files.keys().flat_map(|path| folders_above(path)).map(Into::into).collect();
        let lists = folders.iter().rev().map(|folder| (folder, folder.join(".sourceignore")));
        let lists = lists.filter(|(_, list)| list.is_file() && tree.boundary.contains(list));
        let of_files =
            lists.map(|(folder, list)| rules(folder, tree.boundary.read(&list).text.lines())).collect();
        Self { is_strict, has_rules_of_its_own: own_rules.is_some(), of_source, of_files }
    }

    /// Whether the repository itself says what to leave out.
    pub(super) fn has_rules(&self) -> bool {
        self.has_rules_of_its_own || !self.of_files.is_empty()
    }

    pub(super) fn leaves_out(&self, path: &Path) -> bool {
        self.of_files.iter().chain([&self.of_source]).find_map(|rules| verdict(rules, path)).unwrap_or(false)
    }
}
