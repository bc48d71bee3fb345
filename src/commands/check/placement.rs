//! Joins the manifests to the cluster: reads what their workloads need, and applies them in simulation.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rayon::prelude::*;

use super::{Job, policies};
use crate::{
    admission::pod_security,
    analysis::{needs, rollout},
    cluster::{Cluster, Coverage, Documents, KindCoverage},
    commands::{dry_run, fetch, what_if},
    error::Result,
    findings::Finding,
    fixes,
    manifest::{File, Manifest, Standing, immutable, validate},
    model::{Kind, Meta, Object, Objects, Ref, Text, Timestamp},
    report::{
        AutoscalerState, WhatIfSummary,
        workloads::{self, WorkloadData, WorkloadReport},
    },
    simulation::{Input, Turn},
    source::{Source, decode_manifest, spinner},
    words,
    workloads::ReplicasFrom,
};

#[derive(Default)]
pub(super) struct Placement {
    pub workloads: Vec<WorkloadData>,
    pub not_checked: Vec<Finding>,
    pub pretended: WhatIfSummary,
    pub autoscaler: Option<AutoscalerState>,
    /// Workloads were to be placed, but nodes or pods are hidden.
    pub is_blind: bool,
}

/// An object that the cluster would accept, and its file's index.
struct Accepted<'a> {
    target: Ref,
    kind: Kind,
    manifest: &'a Manifest,
    at: (usize, usize),
}

impl Accepted<'_> {
    fn makes_pods(&self) -> bool {
        self.kind == Kind::Pod || Kind::WORKLOADS.contains(&self.kind)
    }

    fn enforces_pod_security(&self) -> bool {
        self.kind == Kind::Namespace
            && !matches!(
                self.manifest.at().path("metadata.labels").get(pod_security::ENFORCE).str(),
                "" | "privileged"
            )
    }

    fn decoded(&self) -> Option<Object> {
        let mut object = decode_manifest(self.manifest.root.to_json())?;
        let Meta { namespace, name, uid, .. } = object.metadata_mut();
        (*namespace, *name, *uid) =
            (self.target.namespace.clone(), self.target.name.clone(), Text::default());
        Some(object)
    }
}

fn accepted<'a>(files: &'a [File], namespace: &'a str) -> Vec<Accepted<'a>> {
    let all = files
        .iter()
        .enumerate()
        .flat_map(|(at, file)| file.manifests.iter().enumerate().map(move |(index, one)| ((at, index), one)));
    let valid = all.filter(|(_, manifest)| manifest.standing == Standing::Checked && !manifest.has_error());
    let known = valid.filter_map(|(at, manifest)| {
        let kind = Kind::of(manifest.api_version(), manifest.kind())?;
        let name = manifest.name_or_prefix();
        Some(Accepted { target: kind.reference(manifest.namespace_or(namespace), name), kind, manifest, at })
    });
    known.collect()
}

/// A dry run would stop at an account or class that only the input has, before policies had their say.
fn without_own_references(workload: &Accepted, new: &BTreeSet<&Ref>) -> serde_json::Value {
    let mut whole = workload.manifest.root.to_json();
    let pointer = if workload.kind == Kind::CronJob {
        "/spec/jobTemplate/spec/template/spec"
    } else {
        "/spec/template/spec"
    };
    let references = [
        ("serviceAccountName", Kind::ServiceAccount),
        ("serviceAccount", Kind::ServiceAccount),
        ("priorityClassName", Kind::PriorityClass),
    ];
    if let Some(spec) = whole.pointer_mut(pointer).and_then(|spec| spec.as_object_mut()) {
        for (field, kind) in references {
            let name = spec.get(field).and_then(|name| name.as_str()).unwrap_or_default();
            if new.contains(&kind.reference(&workload.target.namespace, name)) {
                spec.remove(field);
            }
        }
    }
    whole
}

impl Job<'_> {
    /// Returns the cluster with the input's surroundings read, if there is one.
    pub(super) fn place(
        &self,
        files: &mut [File],
        source: Option<&mut Source>,
        mut documents: Option<Documents>,
        placement: &mut Placement,
    ) -> Result<Option<Cluster>> {
        let objects = accepted(files, &self.namespace);
        let homes: BTreeSet<&Text> =
            objects.iter().filter(|one| one.makes_pods()).map(|one| &one.target.namespace).collect();
        let turns =
            objects.iter().filter_map(|one| Some((one.target.clone(), self.deploy.turn(one.manifest)?)));
        let (turns, deleted) =
            (turns.filter(|(_, turn)| *turn != Turn::default()).collect(), self.deleted(files, &objects));
        let mut input = Input { replicas: self.request.replicas, turns, deleted, ..Input::default() };
        let real = match source {
            Some(source) if !homes.is_empty() => {
                input.objects = objects.iter().filter_map(Accepted::decoded).collect();
                let mut cluster = self.read(source, &homes, &input.objects, placement)?;
                if let Some(api) = source.api().filter(|_| !self.request.reads_only) {
                    let own: BTreeSet<&Ref> = objects
                        .iter()
                        .map(|one| &one.target)
                        .filter(|target| cluster.find(target).is_none())
                        .collect();
                    let templates = objects.iter().filter(|one| Kind::WORKLOADS.contains(&one.kind));
                    let templates = templates
                        .map(|one| (one.target.clone(), without_own_references(one, &own)))
                        .collect_vec();
                    let relabelled = objects
                        .iter()
                        .filter(|one| one.kind == Kind::Namespace)
                        .map(|one| &one.target.name)
                        .collect_vec();
                    let mut answers =
                        dry_run::try_templates(api, &templates, &relabelled, &mut placement.not_checked);
                    if let Some(documents) = &mut documents
                        && !objects.iter().any(|one| policies::is_policy(one.manifest))
                    {
                        documents.judged.extend(answers.keys().cloned());
                    }
                    for workload in input.objects.iter().rev().filter_map(Object::workload) {
                        if let Some(answer) = answers.remove(&workload.metadata.reference()) {
                            pod_security::record_dry_run(
                                &mut cluster,
                                workload.metadata.reference(),
                                &workload,
                                answer,
                            );
                        }
                    }
                }
                Some(cluster)
            }
            Some(source) => return Ok(Some(source.cluster())),
            // A policy of the input can refuse a pod in any namespace.
            None if documents.is_some() => {
                input.objects = objects.iter().filter_map(Accepted::decoded).collect();
                None
            }
            None => {
                // Without a cluster, only a quota, LimitRange or Namespace of the input can stand in a pod's way.
                let limits =
                    objects.iter().filter(|one| matches!(one.kind, Kind::ResourceQuota | Kind::LimitRange));
                let policed = objects.iter().filter(|one| one.enforces_pod_security());
                let limited: BTreeSet<_> = limits
                    .map(|one| &one.target.namespace)
                    .chain(policed.map(|one| &one.target.name))
                    .collect();
                input.objects = objects
                    .iter()
                    .filter(|one| one.enforces_pod_security() || limited.contains(&one.target.namespace))
                    .filter_map(Accepted::decoded)
                    .collect();
                None
            }
        };
        let mut cluster = real.clone().unwrap_or_else(|| self.no_cluster());
        if let Some(documents) = documents {
            cluster.documents = documents.into();
        }
        let outcomes = spinner::during("Simulating", || {
            rollout::apply(&cluster, &input, self.request.what_if.autoscaled)
        });
        // One workload is not worth starting the thread pool.
        let fixes: Vec<_> = if outcomes.len() > 1 {
            spinner::during("Searching for fixes", || outcomes.par_iter().map(fixes::for_manifest).collect())
        } else {
            outcomes.iter().map(fixes::for_manifest).collect()
        };
        placement.not_checked.extend(words::policy::not_checked(outcomes.iter().flat_map(|outcome| {
            let gaps = outcome.policies.gaps.iter().filter(|_| outcome.replicas > 0);
            gaps.map(|gap| (gap.clone(), words::policy::pods_of(&outcome.applied.name())))
        })));
        if real.is_some() {
            placement.not_checked.extend(workloads::not_checked(&cluster, &outcomes, &fixes));
            placement.is_blind |= !cluster.coverage.sees_placement();
        }

        let by_target: BTreeMap<&Ref, &Accepted> = objects.iter().map(|one| (&one.target, one)).collect();
        let locate = |target: &Ref, path: &str| {
            let (file, index) = by_target.get(target)?.at;
            Some(files[file].place_of(index, path))
        };
        let describe = |(outcome, fixes): (&rollout::WorkloadResult, &fixes::Fixes)| {
            let own = by_target[&outcome.applied.name()];
            let report = WorkloadReport {
                outcome,
                fixes,
                shell: &self.request.shell,
                locate: &locate,
                wide: self.request.view.format.is_wide(),
            };
            (own.at, report.describe(own.manifest))
        };
        let mut described: BTreeMap<_, _> = if outcomes.len() > 1 {
            outcomes.par_iter().zip(&fixes).map(describe).collect()
        } else {
            outcomes.iter().zip(&fixes).map(describe).collect()
        };
        let autoscalers = objects.iter().filter(|one| one.kind == Kind::HorizontalPodAutoscaler).map(|one| {
            let spec = one.manifest.at().get("spec");
            let scaled = (
                one.target.namespace.as_str(),
                spec.path("scaleTargetRef.kind").str(),
                spec.path("scaleTargetRef.name").str(),
            );
            (scaled, spec.get("minReplicas").int().unwrap_or(1))
        });
        let least: BTreeMap<_, _> = autoscalers.collect();
        let mut diagnostics = Vec::new();
        for Accepted { target, kind, manifest, at } in
            objects.iter().filter(|one| one.makes_pods() && by_target[&one.target].at == one.at)
        {
            let (data, found) = described.remove(at).unwrap_or_else(|| {
                let spec =
                    manifest.at().path(if *kind == Kind::CronJob { "spec.jobTemplate.spec" } else { "spec" });
                let least =
                    least.get(&(target.namespace.as_str(), kind.name(), target.name.as_str())).copied();
                let replicas = ReplicasFrom::resolve(
                    *kind,
                    self.request.replicas,
                    |field| spec.get(field).int(),
                    None,
                    least,
                );
                (WorkloadData::unplaced(target.clone(), replicas), Vec::new())
            });
            placement.workloads.push(data);
            diagnostics.push((*at, found));
        }
        for ((file, index), found) in diagnostics {
            files[file].manifests[index].diagnostics.extend(found);
        }
        Ok(real)
    }

    /// The hooks that are made anew, and what the release had and the upgrade drops.
    fn deleted(&self, files: &[File], objects: &[Accepted]) -> Vec<Ref> {
        let is_hook = |one: &&Accepted| {
            self.deploy.turn(one.manifest).is_some_and(|turn| turn.is_hook)
                && immutable::is_recreated(one.manifest)
        };
        let kept: BTreeSet<_> = validate::manifests(files).map(|one| one.identity(&self.namespace)).collect();
        let deployed = self.deploy.release.iter().flat_map(|release| &release.deployed);
        let dropped = deployed.filter(|(name, object)| {
            !kept.contains(*name) && object["metadata"]["annotations"]["helm.sh/resource-policy"] != "keep"
        });
        let dropped = dropped.filter_map(|([_, kind, namespace, name], object)| {
            Some(Kind::of(object["apiVersion"].as_str()?, kind)?.reference(namespace, name))
        });
        objects.iter().filter(is_hook).map(|one| one.target.clone()).chain(dropped).collect()
    }

    fn read(
        &self,
        source: &mut Source,
        homes: &BTreeSet<&Text>,
        objects: &[Object],
        placement: &mut Placement,
    ) -> Result<Cluster> {
        let needs = needs::to_apply(&source.cluster(), homes, objects);
        fetch(source, needs)?;
        let (cluster, pretended) = what_if::cluster(source, &self.request.what_if)?;
        (placement.pretended, placement.autoscaler) = (pretended, AutoscalerState::of(&cluster, []));
        Ok(cluster)
    }

    pub(super) fn no_cluster(&self) -> Cluster {
        let mut coverage = Coverage::default();
        [Kind::ResourceQuota, Kind::LimitRange, Kind::PersistentVolumeClaim, Kind::ResourceClaimTemplate]
            .into_iter()
            .for_each(|kind| coverage.set(kind, KindCoverage::All));
        Cluster::new(Objects::default(), coverage, self.version, Timestamp::UNIX_EPOCH)
    }
}
