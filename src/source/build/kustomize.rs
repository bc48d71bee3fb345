//! Builds a kustomization.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value as Json};

use super::{
    Complaint, Failure, Lacking, Parts, Programs, Secrets,
    complaint::Holding,
    normal,
    programs::{Call, Tool},
    references::{References, is_address},
    stage::{self, Edit},
};
use crate::{
    error::{Error, Result},
    findings::Code,
    manifest::{File, trace::Sources},
    simulation::Deployer,
    source::{Boundary, boundary::resolved, interrupt::ScratchFolder, manifests::read},
};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// What differs between the deployers' runs of kustomize.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// A kustomization may load files from outside its own folder.
    pub loads_anywhere: bool,
    pub renders_charts: bool,
}

impl Rules {
    pub fn of(deployer: Deployer) -> Self {
        let is_flux = deployer == Deployer::Flux;
        Self { loads_anywhere: is_flux, renders_charts: !is_flux }
    }
}

/// A folder, as a deployer builds it.
#[derive(Debug)]
pub struct Overlay {
    pub folder: PathBuf,
    /// The fields that the deployer writes into the folder's kustomization, or into a new one.
    pub settings: Map<String, Json>,
    pub rules: Rules,
}

pub fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| normal(&folder.join(name))).find(|path| path.is_file())
}

impl Overlay {
    /// All that goes into it. Without `reads_resources`, only the paths are found.
    pub fn parts<'a>(&self, boundary: &'a Boundary, reads_resources: bool) -> Parts<'a> {
        let mut parts = Parts::new(boundary, reads_resources);
        if file_in(&self.folder).is_some() {
            parts.add(&self.folder);
        }
        for field in ["resources", "components"] {
            let entries = self
                .settings
                .get(field)
                .and_then(Json::as_array)
                .into_iter()
                .flatten()
                .filter_map(Json::as_str);
            entries
                .filter(|entry| !is_address(&self.folder, entry))
                .for_each(|entry| parts.add(&normal(&self.folder.join(entry))));
        }
        parts
    }

    /// A build that kustomize refuses comes back as a file with the errors that say why. Remote resources that could not
    /// be had are added to `left_out`.
    pub fn build(
        &self,
        programs: &Programs,
        parts: Parts,
        left_out: &mut Vec<Lacking>,
    ) -> Result<File, Failure> {
        let (name, mut references) =
            (self.folder.display().to_string(), References::new(programs, self.rules));
        let built = references.check_with(&self.folder, &self.settings).and_then(|()| {
            left_out.extend(references.left_out.iter().cloned());
            self.output(programs, &references)
        });
        let said = match built {
            Ok(built) => {
                return Ok(File { sources: Sources::Kustomize(parts.layers), ..read(name, Ok(&built[..])) });
            }
            Err(Failure::Broken(said)) if said.mentions("external plugins disabled") => {
                return Err(Failure::not_built(
                    "it needs a kustomize plugin",
                    "build it yourself, and pipe that into `check-manifest -`",
                ));
            }
            // A patch may be meant for what was left out.
            Err(Failure::Broken(_)) if !references.left_out.is_empty() && parts.mistakes.is_empty() => {
                return Err(Failure::NotBuilt(references.left_out.swap_remove(0)));
            }
            Err(Failure::Broken(said)) => said,
            Err(other) => return Err(other),
        };
        let mut secrets = secrets_in(references.stage.files.iter().chain(&parts.paths), &programs.boundary);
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
        References { stage, left_out, .. }: &References,
    ) -> Result<Vec<u8>, Failure> {
        if stage.edits.is_empty() {
            return output(programs, &self.folder, self.rules, None);
        }
        let is_resource =
            |path: &&PathBuf| path.is_file() && FILE_NAMES.iter().all(|name| !path.ends_with(name));
        let has_charts = stage
            .edits
            .values()
            .flatten()
            .any(|edit| matches!(edit, Edit::Rendered(outputs) if !outputs.is_empty()));
        if let Some(lacking) =
            left_out.first().filter(|_| !has_charts && stage.files.iter().find(is_resource).is_none())
        {
            return Err(Failure::NotBuilt(lacking.clone()));
        }
        let copy = stage.write(&programs.boundary).map_err(Failure::broken)?;
        output(
            programs,
            &stage::place(&copy, &resolved(&self.folder)),
            self.rules,
            Some(&resolved(copy.path())),
        )
    }
}

/// Applies a kustomization's settings to rendered objects, as a HelmRelease's post-renderer does.
pub fn post_render(
    programs: &Programs,
    objects: &str,
    mut settings: Map<String, Json>,
) -> Result<String, Failure> {
    const OBJECTS: &str = "objects.yaml";
    let scratch = ScratchFolder::new().map_err(Failure::broken)?;
    settings.insert("resources".into(), vec![OBJECTS].into());
    for (name, text) in [(OBJECTS, objects), (FILE_NAMES[0], &Json::from(settings).to_string())] {
        fs::write(scratch.path().join(name), text).map_err(Failure::broken)?;
    }
    let built = output(programs, scratch.path(), Rules::of(Deployer::Kubectl), Some(scratch.path()))?;
    Ok(String::from_utf8_lossy(&built).into_owned())
}

pub(super) fn output(
    programs: &Programs,
    folder: &Path,
    rules: Rules,
    scratch: Option<&Path>,
) -> Result<Vec<u8>, Failure> {
    let lifted = rules.loads_anywhere.then_some("--load-restrictor=LoadRestrictionsNone");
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
pub fn of_folder(folder: &Path, rules: Rules) -> Result<File> {
    let programs = Programs::default();
    let mut parts = Parts::new(&programs.boundary, true);
    parts.add(folder);
    let refusal = |said: Complaint| {
        let said = said.shown(secrets_in(parts.paths.iter(), &programs.boundary));
        Error::new(
            format!("kustomize could not build {}: {said}", folder.display()),
            "mend the kustomization, and run `kubectl kustomize` on it to see the result",
        )
    };
    let built = output(&programs, folder, rules, None).map_err(|failure| match failure {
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
