//! `--changed-since`: which files differ from a git revision.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    catalog::is_looked_up,
    tree::{Tree, folders_above, has_manifests},
};
use crate::{
    error::{Error, Result},
    source::{
        boundary::resolved,
        build::{Failure, Programs, Secrets, fetch::git, helm::is_chart, normal},
        manifests::has_manifest_suffix,
    },
};

/// A file with one of these holds a schema, or a setting of a deployer.
const FOR_EVERY_TARGET: [&str; 6] = [
    "CustomResourceDefinition",
    "kustomize.buildOptions",
    "argocd-cm",
    "kustomize-controller",
    "StrictPostBuildSubstitutions",
    "  ignore:",
];

pub struct Changes {
    /// As the tree names them. Deleted files are among them.
    paths: BTreeSet<PathBuf>,
    /// The same, from the top of the file system.
    absolute: BTreeSet<PathBuf>,
    /// A schema or a setting has changed that holds for every target.
    pub reach_everything: bool,
    /// The words by which a HelmRelease could refer to something that has changed. None if a chart has.
    names: Option<BTreeSet<String>>,
}

impl Changes {
    pub fn since(revision: &str, tree: &Tree, programs: &Programs) -> Result<Self> {
        let git = |arguments: &[&str]| {
            git::run(programs, &tree.root, arguments).map_err(|failure| match failure {
                Failure::NotBuilt(lacking) => {
                    Error::new(format!("--changed-since needs git, and {}", lacking.cause), lacking.remedy)
                }
                Failure::Broken(said) => Error::new(
                    format!("git cannot compare with {revision}: {}", said.shown(Secrets::default())),
                    "name a revision that the checkout has; a shallow clone has to fetch it first",
                ),
                Failure::Outside(..) => unreachable!("git is given no path to check"),
            })
        };
        let commit = git(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])?;
        let commit = String::from_utf8_lossy(&commit);
        let listed = [
            git(&[
                "diff",
                "--name-only",
                "--no-renames",
                "--no-ext-diff",
                "--relative",
                "-z",
                commit.trim(),
                "--",
            ])?,
            git(&["ls-files", "--others", "--exclude-standard", "-z"])?,
        ];
        let listed = String::from_utf8_lossy(&listed.concat()).into_owned();
        let names = || listed.split_terminator('\0');
        let (top, paths) = (resolved(&tree.root), BTreeSet::from_iter(names().map(|name| tree.path(name))));
        let files = paths
            .iter()
            .filter(|path| has_manifest_suffix(path) && path.is_file())
            .map(|path| tree.boundary.read(path));
        let files = files.collect::<Vec<_>>();
        let reach_everything = paths.iter().any(|path| path.ends_with(".sourceignore"))
            || files.iter().any(|file| FOR_EVERY_TARGET.iter().any(|phrase| file.text.contains(phrase)));
        let manifests = files.iter().flat_map(|file| &file.manifests);
        let objects = manifests.filter(|one| is_looked_up(one)).map(|one| one.name().to_owned());
        // Any other file may hold values, which a release names itself or takes from a generated ConfigMap.
        let others = paths.iter().filter(|path| !tree.files.get(*path).is_some_and(has_manifests));
        let others = others
            .filter_map(|path| path.file_name())
            .flat_map(|name| [name.to_string_lossy().into_owned(), "valuesFrom".into()]);
        let is_in_chart =
            paths.iter().any(|path| folders_above(path).any(is_chart) || path.ends_with("Chart.yaml"));
        let words = (!is_in_chart).then(|| objects.chain(others).collect());
        Ok(Self {
            absolute: names().map(|name| top.join(name)).collect(),
            reach_everything,
            names: words,
            paths,
        })
    }

    /// Whether a file has changed, or a link on the way to it, or anything in a folder.
    pub fn touch(&self, path: &Path) -> bool {
        let named = normal(&std::path::absolute(path).unwrap_or(path.into()));
        [resolved(path), named].iter().any(|path| {
            self.absolute.range(path.clone()..).next().is_some_and(|changed| changed.starts_with(path))
                || path.ancestors().any(|above| self.absolute.contains(above))
        }) || self.paths.contains(path)
    }

    /// Whether a file was deleted from a folder whose files a deployer lists.
    pub fn has_deletion_in(&self, folder: &Path) -> bool {
        let folder = resolved(folder);
        self.absolute
            .range(folder.clone()..)
            .take_while(|path| path.starts_with(&folder))
            .any(|path| !path.exists())
    }

    /// Whether a HelmRelease in this text could use something that has changed elsewhere.
    pub fn may_concern(&self, text: &str) -> bool {
        self.names
            .as_ref()
            .is_none_or(|names| names.iter().any(|name| text.contains(name.as_str()) || name.contains("${")))
    }
}
