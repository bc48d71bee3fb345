//! How one target is built.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::{Map, Value as Json};

use super::{
    catalog::{Lineage, RootValues},
    tree::Tree,
};
use crate::{
    findings::Code,
    manifest::{
        At, File, Node, Span,
        deploy::Deploy,
        trace::{GivenValues, Origin, Sources},
    },
    source::{
        Boundary,
        boundary::refusal,
        build::{
            ChartFiles, Complaint, Failure, Lacking, Programs, Secrets, helm,
            kustomize::{self, Overlay, Rules},
            written,
        },
        manifests::read,
    },
};

/// How Helm fails for want of a value, or of an API that only a cluster could vouch for.
static WANTS_INPUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"execution error at|\bexecuting .\S+ at <|specifications of the schema|no such file")
        .expect("the pattern is valid")
});
static WANTS_API: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"execution error at \(.*?\):.*\b\w+\.[a-z.]+/v\d").expect("the pattern is valid")
});

pub struct Recipe {
    pub name: String,
    pub builder: Builder,
    pub deploy: Deploy,
    pub pointer: Option<Pointed>,
    pub lineage: Lineage,
    /// `--changed-since` reaches its pointer, whatever becomes of its files.
    pub is_changed: bool,
    /// Why it can be built only in part.
    pub left_out: Vec<Lacking>,
}

/// A pointer, as the repository has it.
#[derive(Clone)]
pub struct Pointed {
    pub origin: Origin,
    pub as_written: Node,
}

pub enum Builder {
    /// With the folder from which a deployer lists them.
    Files(Vec<PathBuf>, Option<PathBuf>),
    Kustomize(Overlay),
    Helm(Box<Release>),
    /// With the folder that it would be built from, if that is known.
    Fails(Failure, Option<PathBuf>),
}

#[derive(Default)]
pub struct Release {
    pub chart: PathBuf,
    pub options: helm::Options,
    /// The kustomize settings of each post-renderer.
    pub post_renderers: Vec<Map<String, Json>>,
    /// Where its inline values are written.
    pub given: Vec<GivenValues>,
}

impl Builder {
    /// For a folder that a pointer names, unless it can be built.
    pub fn unusable(boundary: &Boundary, folder: &Path) -> Option<Self> {
        if !boundary.contains(folder) {
            return Some(Self::Fails(Failure::outside(folder), None));
        }
        let shown = if boundary.is_fetched(folder) {
            "of that name in the other repository".into()
        } else {
            folder.display().to_string()
        };
        (!folder.is_dir())
            .then(|| Self::Fails(Failure::broken(format!("there is no folder {shown}")), Some(folder.into())))
    }
}

impl Recipe {
    pub fn new(name: String, builder: Builder, deploy: Deploy) -> Self {
        Self {
            name,
            builder,
            deploy,
            pointer: None,
            lineage: Lineage::default(),
            is_changed: false,
            left_out: Vec::new(),
        }
    }

    pub fn of_files(paths: Vec<PathBuf>, deploy: &Deploy) -> Self {
        Self::new(String::new(), Builder::Files(paths, None), deploy.clone())
    }

    pub fn of_kustomization(folder: &Path, deploy: &Deploy) -> Self {
        let overlay =
            Overlay { folder: folder.into(), settings: Map::new(), rules: Rules::of(deploy.deployer) };
        Self::new(folder.display().to_string(), Builder::Kustomize(overlay), deploy.clone())
    }

    pub fn folder(&self) -> Option<&Path> {
        match &self.builder {
            Builder::Files(_, folder) | Builder::Fails(_, folder) => folder.as_deref(),
            Builder::Kustomize(overlay) => Some(&overlay.folder),
            Builder::Helm(release) => Some(&release.chart),
        }
    }

    /// Recipes with one key give the same target.
    pub fn key(&self) -> String {
        let what = match &self.builder {
            Builder::Files(paths, _) => format!("{paths:?}"),
            Builder::Kustomize(overlay) => format!("{overlay:?}"),
            Builder::Helm(release) => {
                format!("{:?}", (&release.chart, &release.options, &release.post_renderers))
            }
            Builder::Fails(failure, folder) => {
                let lacking = if let Failure::NotBuilt(lacking) = failure { Some(lacking) } else { None };
                format!("{:?}", (&self.name, lacking, folder, self.file()))
            }
        };
        let Deploy { namespace, variables, flux, sync_options, lacks_values, .. } = &self.deploy;
        format!("{what} {:?}", (namespace, variables, flux, sync_options, lacks_values))
    }

    /// The file that has its pointer, or else its folder.
    pub fn file(&self) -> String {
        let of_pointer = self.pointer.as_ref().map(|pointer| pointer.origin.file.name.clone());
        of_pointer.or(self.folder().map(|folder| folder.display().to_string())).unwrap_or_default()
    }

    /// The files that it reads or would read, and its chart's folder.
    pub fn inputs(&self, tree: &Tree, programs: &Programs) -> BTreeSet<PathBuf> {
        match &self.builder {
            Builder::Files(paths, _) => paths.iter().cloned().collect(),
            Builder::Kustomize(overlay) => overlay.parts(&tree.boundary, false).paths,
            Builder::Helm(release) => {
                let files = ChartFiles::with_dependencies(&release.chart, programs, false).ok();
                // A chart that cannot be listed may have lost any file.
                let folders = files.as_ref().map_or(std::slice::from_ref(&tree.root), |files| &files.folders);
                let files = files.iter().flat_map(ChartFiles::paths).chain(folders);
                release.options.value_files.iter().chain([&release.chart]).chain(files).cloned().collect()
            }
            Builder::Fails(_, folder) => folder
                .iter()
                .flat_map(|folder| {
                    tree.walk(folder, usize::MAX, |_| true).into_iter().chain([folder.clone()])
                })
                .collect(),
        }
    }

    /// A broken build is a file with the error that says why. Also returns why anything was not built.
    pub fn build(&self, programs: &Programs) -> (Vec<File>, Vec<Lacking>) {
        let (boundary, mut left_out) = (&programs.boundary, self.left_out.clone());
        let built = match &self.builder {
            Builder::Files(paths, _) => Ok(paths.iter().map(|path| boundary.read(path)).collect()),
            Builder::Fails(failure, _) => Err(failure.clone()),
            Builder::Helm(release) => release.render(programs).map(|file| vec![file]),
            Builder::Kustomize(overlay) => {
                let mut parts = overlay.parts(boundary, true);
                if let Some(Pointed { origin, as_written }) = &self.pointer {
                    let root = At::new(as_written);
                    let settings = if root.get("kind").str() == "Kustomization" {
                        root.get("spec")
                    } else {
                        root.path("spec.source.kustomize")
                    };
                    settings.node().into_iter().for_each(|settings| {
                        parts.add_deployer_settings(&overlay.folder, &origin.file, settings)
                    });
                }
                overlay.build(programs, parts, &mut left_out).map(|file| vec![file])
            }
        };
        let mut files = built.or_else(|failure| self.failed(failure, boundary)).unwrap_or_else(|lacking| {
            left_out.push(lacking);
            Vec::new()
        });
        files.iter_mut().for_each(|file| self.anchor(file, boundary));
        (files, left_out)
    }

    fn failed(&self, failure: Failure, boundary: &Boundary) -> Result<Vec<File>, Lacking> {
        let name = self.folder().map_or(self.name.clone(), |folder| folder.display().to_string());
        let release = if let Builder::Helm(release) = &self.builder { Some(release) } else { None };
        let (mut file, origin) = match failure {
            Failure::NotBuilt(lacking) => return Err(lacking),
            Failure::Outside(path, origin) => (refusal(name, &path), origin),
            Failure::Broken(said) if said.matches(&WANTS_API) => {
                return Err(Lacking::new(
                    "the chart asks for an API that nothing here defines",
                    "check it with `helm placement`",
                ));
            }
            Failure::Broken(said)
                if self.deploy.lacks_values && (said.matches(&WANTS_INPUT) || self.may_be_garbled()) =>
            {
                return Err(Lacking::new(
                    "it needs values that are not here",
                    match self.pointer {
                        Some(_) => "check it with `helm placement`",
                        None => "give it some in ci/NAME-values.yaml, or check it with `helm placement`",
                    },
                ));
            }
            Failure::Broken(said) => {
                let secrets = release.map_or_else(Secrets::default, |release| {
                    helm::secrets(boundary, Some(&release.chart), &release.options)
                });
                let message = format!("{} cannot be built: {}", self.name, said.shown(secrets));
                let line = release.and_then(|release| line_named(&said, &release.chart, boundary));
                let help = match release {
                    Some(_) => {
                        "run `helm template` on the chart with these values to see Helm's whole message"
                    }
                    None => "correct this reference, or add what it names",
                };
                (File::failed(name, Code::BuildFailed, message, help), line)
            }
        };
        file.diagnostics[0].origin = origin;
        file.deployed_by = self.line_that_deploys(boundary);
        Ok(vec![file])
    }

    /// Whether its pointer was written with blanks or unknown variables, so that any failure may be theirs.
    fn may_be_garbled(&self) -> bool {
        self.pointer.is_some()
            && (self.lineage.values == RootValues::WithBlanks || self.deploy.variables.is_some())
    }

    /// Sees that every finding in a file can be shown in a file of the repository, as a code host needs it.
    fn anchor(&self, file: &mut File, boundary: &Boundary) {
        let is_fetched = boundary.is_fetched(&file.name);
        if is_fetched || !matches!(self.builder, Builder::Files(..)) {
            file.deployed_by = self.line_that_deploys(boundary);
        }
        if is_fetched {
            file.name = self.name.clone();
        }
        if let Sources::Kustomize(layers) = &mut file.sources {
            layers.retain(|layer| !boundary.is_fetched(&layer.file.name));
        }
        file.diagnostics
            .iter_mut()
            .for_each(|found| _ = found.origin.take_if(|origin| boundary.is_fetched(&origin.file.name)));
    }

    /// Where its pointer names the folder or the chart. Without one, the top of its kustomization or Chart.yaml.
    fn line_that_deploys(&self, boundary: &Boundary) -> Option<Origin> {
        let Some(Pointed { origin, as_written }) = &self.pointer else {
            let path = self
                .folder()
                .map(|folder| kustomize::file_in(folder).unwrap_or(folder.join("Chart.yaml")))?;
            return Some(Origin { file: written(&boundary.read(&path)), span: Span::default() });
        };
        let fields = [
            "spec.path",
            "spec.chart.spec.chart",
            "spec.chartRef.name",
            "spec.source.chart",
            "spec.source.path",
        ];
        let field = fields.iter().find_map(|field| At::new(as_written).path(field).node());
        Some(Origin { span: field.map_or(origin.span, |node| node.span), file: origin.file.clone() })
    }
}

impl Release {
    fn render(&self, programs: &Programs) -> Result<File, Failure> {
        let mut file = helm::build(programs, &self.chart, &self.options)?;
        for settings in &self.post_renderers {
            let text = kustomize::post_render(programs, &file.text, settings.clone())?;
            file = File { sources: file.sources, ..read(file.name, Ok(text.as_bytes())) };
        }
        if let Sources::Chart(chart) = &mut file.sources {
            chart.given.splice(..0, self.given.iter().cloned());
        }
        Ok(file)
    }
}

/// The line of a chart's file that Helm's error names. A template can make Helm name any path.
fn line_named(said: &Complaint, folder: &Path, boundary: &Boundary) -> Option<Origin> {
    said.words().find_map(|word| {
        let mut parts = word.split_once('/')?.1.split(':');
        let path =
            Some(folder.join(parts.next()?)).filter(|path| boundary.contains(path) && path.is_file())?;
        let file = written(&boundary.read(&path));
        let line: usize = parts.next().and_then(|line| line.parse().ok()).unwrap_or(1);
        let start: usize = file.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        Some(Origin {
            span: Span { start: start as u32, end: (start + 1).min(file.text.len()) as u32 },
            file,
        })
    })
}

/// Those of an object's fields that are set, under a kustomization's names for them.
pub fn settings(object: &Json, names: &[(&str, &str)]) -> Map<String, Json> {
    names
        .iter()
        .filter_map(|(field, kustomize)| {
            Some((kustomize.to_string(), object.pointer(field).filter(|value| !value.is_null())?.clone()))
        })
        .collect()
}
