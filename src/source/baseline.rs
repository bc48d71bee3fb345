//! Reads `--baseline`: an earlier report, as `-o json` wrote it.

use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, de::DeserializeOwned};

use super::text_file;
use crate::{
    error::{Error, Result},
    findings::{AuditBaseline, Code, OUTLOOK_CODES, Severity},
    manifest::{self, baseline::Recorded},
    model::{Ref, Text},
};

const MAX_MEBIBYTES: u64 = 256;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Audit {
    workloads: Vec<Workload>,
    #[serde(default)]
    warnings: Vec<Warning>,
    #[serde(default)]
    known_warnings: Vec<Warning>,
}

#[derive(Deserialize)]
struct Warning {
    code: String,
    #[serde(default)]
    objects: Vec<Ref>,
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
pub fn of_audit(path: &Path) -> Result<AuditBaseline> {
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
    let Audit { workloads, warnings, known_warnings } = read(path, "audit")?;
    let outlook = warnings.into_iter().chain(known_warnings).filter_map(|Warning { code, objects }| {
        let (code, Ref { kind, namespace, name, .. }) = (Code::named(&code)?, objects.into_iter().next()?);
        OUTLOOK_CODES.contains(&code).then_some((code, [kind, namespace, name]))
    });
    Ok(workloads.into_iter().flat_map(of_one).chain(outlook).collect())
}

#[derive(Deserialize)]
struct Check {
    diagnostics: Vec<Diagnostic>,
    #[serde(default)]
    workloads: Vec<Placed>,
}

#[derive(Deserialize)]
struct Diagnostic {
    severity: Severity,
    code: String,
    file: String,
    path: String,
    #[serde(default)]
    object: Object,
    namespaces: Option<Vec<String>>,
    #[serde(default)]
    targets: Vec<String>,
    pods: Option<usize>,
    #[serde(default)]
    refusal: Refusal,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    kind: String,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
struct Refusal {
    checks: Vec<String>,
}

#[derive(Deserialize)]
struct Placed {
    #[serde(flatten)]
    object: Object,
    replicas: Option<usize>,
    placed: Option<usize>,
}

pub fn of_check(path: &Path) -> Result<manifest::baseline::Baseline> {
    let Check { diagnostics, workloads } = read(path, "check-manifest")?;
    let workloads =
        workloads.iter().into_group_map_by(|workload| (&workload.object.kind, &workload.object.name));
    let recorded = diagnostics.into_iter().map(|found| {
        let Diagnostic { severity, code, file, path, object, namespaces, targets, pods, refusal } = found;
        // A report that has no `pods` and no `namespaces` shows the same in its workloads, objects and targets.
        let missing_pods = || {
            let alike = workloads.get(&(&object.kind, &object.name))?.iter();
            let matching = alike.filter(|workload| {
                !targets.is_empty()
                    || object.namespace.is_empty()
                    || workload.object.namespace == object.namespace
            });
            matching.filter_map(|one| Some(one.replicas?.saturating_sub(one.placed.unwrap_or(0)))).max()
        };
        let is_shortage =
            matches!(Code::named(&code), Some(Code::PodsPending | Code::PodsRefused | Code::NeedsNodes));
        Recorded {
            pods: pods.or_else(|| is_shortage.then(missing_pods)?),
            targets: if namespaces.is_some() { Vec::new() } else { targets },
            namespaces: namespaces.unwrap_or(vec![object.namespace]),
            checks: refusal.checks,
            kind: object.kind,
            name: object.name,
            severity,
            code,
            file,
            path,
        }
    });
    Ok(manifest::baseline::Baseline::new(recorded))
}
