//! Builds a kustomization.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use itertools::Itertools;
use serde_json::{Map, Value as Json};

use super::{
    Complaint, Failure, Parts, Programs, Secrets,
    complaint::Holding,
    normal,
    programs::{Call, Tool},
    references::References,
};
use crate::{
    error::{Error, Result},
    findings::Code,
    manifest::{File, Node, trace::Sources},
    simulation::Deployer,
    source::{Boundary, boundary::resolved, interrupt::ScratchFolder, manifests::read},
};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Whether a kustomization may load files from outside its own folder. Flux allows that.
#[derive(Clone, Copy, PartialEq)]
pub enum Restrictions {
    OwnFolder,
    None,
}

impl Restrictions {
    pub fn of(deployer: Deployer) -> Self {
        if deployer == Deployer::Flux { Self::None } else { Self::OwnFolder }
    }
}

/// A deployer's own settings, over a folder.
#[derive(Default)]
pub struct Overlay {
    pub folder: PathBuf,
    /// The folder itself if it has a kustomization, and else what is in it.
    pub resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    /// Other fields of a kustomization.
    pub settings: Map<String, Json>,
}

pub fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| normal(&folder.join(name))).find(|path| path.is_file())
}

impl Overlay {
    pub fn is_plain(&self) -> bool {
        self.components.is_empty() && self.settings.is_empty()
    }

    /// A build that kustomize refuses comes back as a file with the errors that say why.
    pub fn build(
        &self,
        programs: &Programs,
        parts: Parts,
        restrictions: Restrictions,
    ) -> Result<File, Failure> {
        let (name, mut references) =
            (self.folder.display().to_string(), References::new(programs, restrictions));
        let said = match self.output(programs, &mut references, restrictions) {
            Ok(built) => {
                return Ok(File { sources: Sources::Kustomize(parts.layers), ..read(name, Ok(&built[..])) });
            }
            Err(Failure::Broken(said)) if said.mentions("external plugins disabled") => {
                return Err(Failure::NotBuilt(
                    "it needs a kustomize plugin",
                    "build it yourself, and pipe that into `check-manifest -`",
                ));
            }
            Err(Failure::Broken(said)) => said,
            Err(other) => return Err(other),
        };
        let mut secrets = secrets_in(references.files.iter().chain(&parts.paths), &programs.boundary);
        secrets.add_text(&Json::from(self.settings.clone()).to_string(), Holding::Manifests);
        let mut file = File::failed(
            name,
            Code::BuildFailed,
            format!("kustomize cannot build it: {}", said.shown(secrets)),
            "mend it, and run `kustomize build` to see the result",
        );
        if !parts.mistakes.is_empty() {
            file.diagnostics = parts.mistakes;
        }
        Ok(file)
    }

    fn output(
        &self,
        programs: &Programs,
        references: &mut References,
        restrictions: Restrictions,
    ) -> Result<Vec<u8>, Failure> {
        self.resources.iter().chain(&self.components).try_for_each(|path| references.check(path))?;
        if self.is_plain() && self.resources[..] == [self.folder.clone()] {
            return output(programs, &self.folder, restrictions, None);
        }
        let scratch = self.write().map_err(Failure::broken)?;
        references.check_settings(scratch.path(), &Node::from(&Json::from(self.settings.clone())), None)?;
        output(programs, scratch.path(), restrictions, Some(scratch.path()))
    }

    /// Writes a kustomization outside the repository, which applies the settings to the resources and components.
    fn write(&self) -> io::Result<ScratchFolder> {
        let scratch = ScratchFolder::new()?;
        let names = |path: &Path| -> PathBuf {
            resolved(path).components().filter(|part| matches!(part, Component::Normal(_))).collect()
        };
        // kustomize takes no absolute path.
        let up: PathBuf = names(scratch.path()).iter().map(|_| Component::ParentDir).collect();
        let mut settings = self.settings.clone();
        for (field, paths) in [("resources", &self.resources), ("components", &self.components)] {
            let relative = paths.iter().map(|path| up.join(names(path)).to_string_lossy().into_owned());
            settings.insert(field.into(), relative.collect_vec().into());
        }
        fs::write(scratch.path().join(FILE_NAMES[0]), Json::from(settings).to_string())?;
        Ok(scratch)
    }
}

pub(super) fn output(
    programs: &Programs,
    folder: &Path,
    restrictions: Restrictions,
    scratch: Option<&Path>,
) -> Result<Vec<u8>, Failure> {
    let lifted = (restrictions == Restrictions::None).then_some("--load-restrictor=LoadRestrictionsNone");
    let mut call = Call { scratch, ..Call::of(lifted.into_iter().chain(["--"])) };
    // A confined builder starts in another folder. With `-k`, the folder may be a URL.
    call.arguments
        .push(if programs.boundary.root().is_some() { resolved(folder) } else { folder.into() }.into());
    programs.run(Tool::Kustomize, call)
}

fn secrets_in<'a>(paths: impl Iterator<Item = &'a PathBuf>, boundary: &Boundary) -> Secrets {
    let mut secrets = Secrets::default();
    paths.filter(|path| boundary.contains(path)).for_each(|path| secrets.add_file(path, Holding::Manifests));
    secrets
}

/// For `-k`, which fetches what kubectl would.
pub fn of_folder(folder: &Path, restrictions: Restrictions) -> Result<File> {
    let programs = Programs::default();
    let mut parts = Parts::new(&programs.boundary);
    parts.add(folder);
    let refusal = |said: Complaint| {
        let said = said.shown(secrets_in(parts.paths.iter(), &programs.boundary));
        Error::new(
            format!("kustomize could not build {}: {said}", folder.display()),
            "mend the kustomization, and run `kubectl kustomize` on it to see the result",
        )
    };
    let built = output(&programs, folder, restrictions, None).map_err(|failure| match failure {
        Failure::Broken(said) => refusal(said),
        _ => Error::new(
            "could not run `kubectl kustomize`",
            "put kubectl on PATH, or pipe `kustomize build` into `check-manifest -`",
        ),
    })?;
    Ok(File {
        sources: Sources::Kustomize(parts.layers),
        ..read(folder.display().to_string(), Ok(&built[..]))
    })
}
