//! Reads `--baseline`: an earlier report, as `-o json` wrote it.

use std::path::Path;

use serde::{Deserialize, de::DeserializeOwned};

use super::text_file;
use crate::{
    analysis::audit::Baseline,
    error::{Error, Result},
    findings::Code,
    manifest,
    model::Text,
};

const MAX_MEBIBYTES: u64 = 256;

#[derive(Deserialize)]
struct Audit {
    workloads: Vec<Workload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workload {
    kind: Text,
    namespace: Text,
    name: Text,
    comes_back: Option<bool>,
    evictable: Option<bool>,
    survives: Survives,
    next_rollout: Option<Rollout>,
}

#[derive(Deserialize)]
struct Survives {
    node: Option<bool>,
    zone: Option<bool>,
}

#[derive(Deserialize)]
struct Rollout {
    verdict: Text,
}

fn read<T: DeserializeOwned>(path: &Path, command: &str) -> Result<T> {
    let refusal = |cause: String| {
        Error::new(
            format!("could not read the baseline {}: {cause}", path.display()),
            format!("give a report that `kubectl placement {command} -o json` wrote"),
        )
    };
    let text = text_file::read(path, MAX_MEBIBYTES).map_err(|error| refusal(error.to_string()))?;
    serde_json::from_str(&text).map_err(|error| refusal(error.to_string()))
}

/// Every check that failed counts, also one that was not listed because it followed from another.
pub fn of_audit(path: &Path) -> Result<Baseline> {
    let of_one = |one: Workload| {
        let answers = [
            (Code::NotComingBack, one.comes_back),
            (Code::NotEvictable, one.evictable),
            (Code::NodeLoss, one.survives.node),
            (Code::ZoneLoss, one.survives.zone),
            (Code::NextRolloutStuck, one.next_rollout.map(|rollout| rollout.verdict != "stuck")),
        ];
        let name = [one.kind, one.namespace, one.name];
        answers
            .into_iter()
            .filter(|(_, answer)| *answer == Some(false))
            .map(move |(code, _)| (code, name.clone()))
    };
    Ok(read::<Audit>(path, "audit")?.workloads.into_iter().flat_map(of_one).collect())
}

#[derive(Deserialize)]
struct Check {
    diagnostics: Vec<Diagnostic>,
}

#[derive(Deserialize)]
struct Diagnostic {
    code: String,
    file: String,
    path: String,
    #[serde(default)]
    object: Object,
}

#[derive(Default, Deserialize)]
struct Object {
    kind: String,
    name: String,
}

pub fn of_check(path: &Path) -> Result<manifest::baseline::Baseline> {
    let report: Check = read(path, "check-manifest")?;
    let findings = report
        .diagnostics
        .iter()
        .map(|one| [&one.code, &one.file, &one.object.kind, &one.object.name, &one.path].map(String::as_str));
    Ok(manifest::baseline::Baseline::new(findings))
}
