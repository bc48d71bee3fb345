//! Joins the manifests to the cluster: applies them in simulation.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{CheckContext, policies, unplaced, workload_diagnostics};
use crate::{
    admission::pod_security,
    analysis::{
        dry_runs::{DryRunPlan, PodTrial},
        needs::{self, Need},
        objects::Basis,
        rollout::{self, WorkloadResult},
        unknowns,
    },
    cluster::{Cluster, Documents},
    findings::{Bearing, Code, Finding},
    manifest::{File, Manifest, Standing, immutable, validate},
    model::{Kind, Meta, Object, Ref, Text},
    parallel,
    simulation::{Input, Turn},
    source::{decode_manifest, without_position},
    words,
    workloads::ReplicasFrom,
};

/// Where a manifest is: the index of its file, and its own within that.
pub type Position = (usize, usize);

#[derive(Default)]
pub struct Placement {
    /// In the input's order.
    pub workloads: Vec<CheckedWorkload>,
    /// The objects of the input that were applied in simulation.
    pub positions: FxHashMap<Ref, Position>,
    /// The cluster's workloads that an autoscaler of the input scales, or whose unchanged template the input holds.
    outside_input: Vec<WorkloadResult>,
    /// The targets of the input's autoscalers that do not exist, were not read, or are of an operator's kind.
    unseen_targets: Vec<Ref>,
}

pub struct CheckedWorkload {
    pub name: Ref,
    /// The manifest that has its pod template.
    pub at: Position,
    /// Why its manifest could not be read as a workload. Without a cluster nothing is placed, and so this is None.
    pub(super) unreadable: Option<String>,
    pub replicas: (usize, ReplicasFrom),
    /// None where nothing could stand in its pods' way, as without a cluster. It is large, and so it is boxed.
    pub result: Option<Box<WorkloadResult>>,
    /// The code of the diagnostic that its fixes belong to.
    pub worst: Option<Code>,
}

/// An object that the cluster would accept, and its position in the input.
struct Accepted<'a> {
    target: Ref,
    kind: Kind,
    manifest: &'a Manifest,
    at: Position,
}

impl Accepted<'_> {
    fn makes_pods(&self) -> bool {
        self.kind.makes_pods()
    }

    fn enforces_pod_security(&self) -> bool {
        self.kind == Kind::Namespace
            && !matches!(
                self.manifest.at().path("metadata.labels").get(pod_security::ENFORCE).str(),
                "" | "privileged"
            )
    }

    /// How many pods the input alone asks for. `wanted` is the value of `--replicas`.
    fn replicas(&self, wanted: Option<usize>, minimums: &BTreeMap<[&str; 3], i64>) -> (usize, ReplicasFrom) {
        let Self { target, kind, manifest, .. } = self;
        let spec = manifest.at().path(kind.behaviour().spec_path);
        let least = minimums.get(&[target.namespace.as_str(), kind.name(), &target.name]).copied();
        ReplicasFrom::resolve(*kind, wanted, |field| spec.get(field).int(), None, least)
    }

    fn why_unreadable(&self) -> Option<String> {
        self.kind.decode(&self.manifest.root.to_json_text()).err().map(|error| without_position(&error))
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
    let all = files.iter().enumerate().flat_map(|(at, file)| {
        file.manifests.iter().enumerate().map(move |(index, object)| ((at, index), object))
    });
    let valid = all.filter(|(_, manifest)| {
        (manifest.was_checked() && !manifest.has_error())
            || (manifest.is_for_kueue() && (manifest.lacks_schema || manifest.standing == Standing::NoSchema))
    });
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
    let pointer = format!("{}/spec", workload.kind.template_pointer().unwrap_or_default());
    let references = [
        ("serviceAccountName", Kind::ServiceAccount),
        ("serviceAccount", Kind::ServiceAccount),
        ("priorityClassName", Kind::PriorityClass),
    ];
    if let Some(spec) = whole.pointer_mut(&pointer).and_then(|spec| spec.as_object_mut()) {
        for (field, kind) in references {
            let name = spec.get(field).and_then(|name| name.as_str()).unwrap_or_default();
            if new.contains(&kind.reference(&workload.target.namespace, name)) {
                spec.remove(field);
            }
        }
    }
    whole
}

fn namespaces_with_pods<'a>(objects: &'a [Accepted]) -> BTreeSet<&'a Text> {
    let with_pods =
        objects.iter().filter(|object| object.makes_pods() || object.kind == Kind::HorizontalPodAutoscaler);
    with_pods.map(|object| &object.target.namespace).collect()
}

/// The input's HorizontalPodAutoscalers whose target is not in the input, each with that target.
fn outside_targets<'a>(objects: &'a [Accepted]) -> Vec<(&'a Accepted<'a>, Ref)> {
    let in_input: BTreeSet<_> = objects.iter().map(|object| &object.target).collect();
    let autoscalers = objects.iter().filter(|object| object.kind == Kind::HorizontalPodAutoscaler);
    let targets = autoscalers.filter_map(|autoscaler| match autoscaler.decoded()? {
        Object::HorizontalPodAutoscaler(decoded) => Some((autoscaler, decoded.target())),
        _ => None,
    });
    targets.filter(|(_, target)| !in_input.contains(target)).collect()
}

/// The input's workloads that a Rollout outside it takes its template from, each with that Rollout.
fn outside_template_users<'a>(objects: &'a [Accepted], cluster: &Cluster) -> Vec<(&'a Accepted<'a>, Ref)> {
    let in_input = LazyCell::new(|| BTreeSet::from_iter(objects.iter().map(|object| &object.target)));
    let users = objects.iter().filter(|object| object.makes_pods()).flat_map(|holder| {
        cluster.template_users(&holder.target).map(move |user| (holder, user.metadata.reference()))
    });
    users.filter(|(_, user)| !in_input.contains(user)).collect()
}

/// Without a cluster or a policy, only a quota, LimitRange or Namespace of the input can stand in a pod's way.
fn constrained_by_input(objects: &[Accepted]) -> Vec<Object> {
    let limits =
        objects.iter().filter(|object| matches!(object.kind, Kind::ResourceQuota | Kind::LimitRange));
    let policed = objects.iter().filter(|object| object.enforces_pod_security());
    let limited: BTreeSet<_> = limits
        .map(|object| &object.target.namespace)
        .chain(policed.map(|object| &object.target.name))
        .collect();
    let constrained = objects
        .iter()
        .filter(|object| object.enforces_pod_security() || limited.contains(&object.target.namespace));
    constrained.filter_map(Accepted::decoded).collect()
}

impl CheckContext<'_> {
    pub(super) fn needs_for_placement(&self, cluster: &Cluster, files: &[File]) -> Vec<Need> {
        let objects = accepted(files, self.namespace);
        let workloads =
            objects.iter().filter(|object| object.makes_pods()).filter_map(Accepted::decoded).collect_vec();
        let changes_queues = objects.iter().any(|object| object.kind.is_kueues());
        let for_queues = needs::queues::to_submit(cluster, &workloads, changes_queues);
        [needs::to_apply(cluster, &namespaces_with_pods(&objects), &workloads), for_queues].concat()
    }

    /// One pod of each workload's template.
    pub(super) fn pod_trials(&self, cluster: &Cluster, files: &[File]) -> DryRunPlan {
        let objects = accepted(files, self.namespace);
        let targets = objects.iter().map(|object| &object.target);
        let new: BTreeSet<&Ref> = targets.filter(|target| cluster.find(target).is_none()).collect();
        let trials = objects.iter().filter_map(|object| {
            let owner = object.decoded()?.workload().filter(|owner| owner.template_holder().is_none())?;
            let manifest = Some(without_own_references(object, &new));
            Some(PodTrial { name: object.target.clone(), owner, manifest, old_pod: None })
        });
        let namespaces = objects.iter().filter(|object| object.kind == Kind::Namespace);
        let relabelled = namespaces.map(|namespace| namespace.target.name.clone()).collect();
        DryRunPlan { pods: trials.collect(), max_pods: usize::MAX, relabelled, ..DryRunPlan::default() }
    }

    /// Applies the input in simulation, and adds a diagnostic for each workload that does not run or roll out.
    pub(super) fn place(
        &self,
        files: &mut [File],
        cluster: &Cluster,
        documents: Option<Documents>,
    ) -> Placement {
        let objects = accepted(files, self.namespace);
        let outside = if self.basis == Basis::Files { Vec::new() } else { outside_targets(&objects) };
        let live = outside.iter().filter_map(|(_, target)| cluster.workload(target)?.to_object());
        let users = outside_template_users(&objects, cluster);
        let live = live.chain(users.iter().filter_map(|(_, user)| cluster.find(user)));
        let mut results = self.simulate(files, &objects, live.collect(), cluster, documents);
        let positions: FxHashMap<_, _> =
            objects.iter().map(|object| (object.target.clone(), object.at)).collect();
        let least_replicas = least_replicas(&objects);

        let (mut workloads, mut diagnostics) = (Vec::new(), Vec::new());
        let latest =
            objects.iter().filter(|object| object.makes_pods() && positions[&object.target] == object.at);
        let latest = parallel::map_if_many(latest, |object| match results.get(&object.target) {
            Some(result) => (object, (result.replicas, result.applied.replicas_from), None),
            None => {
                let unreadable = (self.basis != Basis::Files).then(|| object.why_unreadable()).flatten();
                (object, object.replicas(self.replicas, &least_replicas), unreadable)
            }
        });
        for (Accepted { target, manifest, at, .. }, replicas, unreadable) in latest {
            let result = results.remove(target);
            let (worst, others) =
                result.as_ref().map(|result| workload_diagnostics::of(result, manifest)).unwrap_or_default();
            let code = worst.as_ref().map(|diagnostic| diagnostic.code);
            workloads.push(CheckedWorkload {
                name: target.clone(),
                at: *at,
                unreadable,
                replicas,
                result,
                worst: code,
            });
            diagnostics.push((*at, worst.into_iter().chain(others).collect_vec()));
        }
        let (mut scaled, mut unseen_targets) = (Vec::new(), Vec::new());
        for (holder, user) in users {
            let Entry::Occupied(found) = results.entry(user) else { continue };
            if !found.get().applied.is_changed {
                continue;
            }
            let (name, result) = found.remove_entry();
            let (worst, others) = workload_diagnostics::of_template_holder(&result, holder.manifest);
            workloads.push(CheckedWorkload {
                name,
                at: holder.at,
                unreadable: None,
                replicas: (result.replicas, result.applied.replicas_from),
                result: Some(result),
                worst: worst.as_ref().map(|diagnostic| diagnostic.code),
            });
            diagnostics.push((holder.at, worst.into_iter().chain(others).collect()));
        }
        for (autoscaler, target) in outside {
            match results.remove(&target) {
                Some(result) => {
                    let found = workload_diagnostics::of_autoscaler(&result, autoscaler.manifest);
                    diagnostics.push((autoscaler.at, Vec::from_iter(found)));
                    scaled.push(*result);
                }
                None if cluster.workload(&target).is_none() => unseen_targets.push(target),
                None => {}
            }
        }
        scaled.extend(results.into_values().map(|result| *result));
        for ((file, index), found) in diagnostics {
            files[file].manifests[index].diagnostics.extend(found);
        }
        Placement { workloads, positions, outside_input: scaled, unseen_targets }
    }

    fn simulate(
        &self,
        files: &[File],
        objects: &[Accepted],
        scaled: Vec<Object>,
        cluster: &Cluster,
        documents: Option<Documents>,
    ) -> BTreeMap<Ref, Box<WorkloadResult>> {
        if !objects.iter().any(Accepted::makes_pods) && scaled.is_empty() {
            return BTreeMap::new();
        }
        let to_apply = match (self.basis, &documents) {
            (Basis::Files, None) => constrained_by_input(objects),
            _ => objects.iter().filter_map(Accepted::decoded).chain(scaled).collect(),
        };
        if to_apply.is_empty() {
            return BTreeMap::new();
        }
        let turns = objects
            .iter()
            .filter_map(|object| Some((object.target.clone(), self.deploy.turn(object.manifest)?)));
        let input = Input {
            objects: to_apply,
            replicas: self.replicas,
            turns: turns.filter(|(_, turn)| *turn != Turn::default()).collect(),
            deleted: self.deleted(files, objects),
        };
        let mut with_documents = cluster.clone();
        if let Some(mut documents) = documents {
            // The server's verdict on a pod stands, unless the input brings a policy that the server does not have.
            if !objects.iter().any(|object| policies::is_policy(object.manifest)) {
                documents.judged.extend(cluster.tried_in_dry_run.keys().cloned());
            }
            with_documents.documents = documents.into();
        }
        let mut results = rollout::apply(&with_documents, &input);
        if !objects.iter().any(|object| object.kind.is_kueues()) {
            results.iter_mut().for_each(|result| result.doubt_overdue_admission(cluster));
        }
        results.into_iter().map(|result| (result.applied.name(), Box::new(result))).collect()
    }

    /// The hooks that are made anew, and what the release had and the upgrade drops.
    fn deleted(&self, files: &[File], objects: &[Accepted]) -> Vec<Ref> {
        let is_hook = |object: &&Accepted| {
            self.deploy.turn(object.manifest).is_some_and(|turn| turn.is_hook)
                && immutable::is_recreated(object.manifest)
        };
        let identities = || validate::manifests(files).map(|object| object.identity(self.namespace));
        let kept = LazyCell::new(|| BTreeSet::from_iter(identities()));
        let deployed = self.deploy.release.iter().flat_map(|release| &release.deployed);
        let dropped = deployed.filter(|(name, object)| {
            !kept.contains(*name) && object["metadata"]["annotations"]["helm.sh/resource-policy"] != "keep"
        });
        let dropped = dropped.filter_map(|([_, kind, namespace, name], object)| {
            Some(Kind::of(object["apiVersion"].as_str()?, kind)?.reference(namespace, name))
        });
        objects.iter().filter(is_hook).map(|object| object.target.clone()).chain(dropped).collect()
    }
}

/// By the namespace, kind and name of a workload, the minimum of the input's HorizontalPodAutoscaler for it.
fn least_replicas<'a>(objects: &'a [Accepted]) -> BTreeMap<[&'a str; 3], i64> {
    let autoscalers = objects.iter().filter(|object| object.kind == Kind::HorizontalPodAutoscaler);
    let minimums = autoscalers.map(|autoscaler| {
        let spec = autoscaler.manifest.at().get("spec");
        let [kind, name] = ["scaleTargetRef.kind", "scaleTargetRef.name"].map(|path| spec.path(path).str());
        ([autoscaler.target.namespace.as_str(), kind, name], spec.get("minReplicas").int().unwrap_or(1))
    });
    minimums.collect()
}

impl Placement {
    /// What the simulation rests on, but could not be read or is not modelled.
    pub(super) fn not_checked(&self, has_cluster: bool) -> Vec<Finding> {
        let results = || {
            self.workloads.iter().filter_map(|workload| workload.result.as_deref()).chain(&self.outside_input)
        };
        let with_pods = results().filter(|result| result.replicas > 0);
        let mut entries = unknowns::undecided_policies(with_pods.flat_map(|result| {
            let pods = words::policy::pods_of(&result.applied.name());
            result.policies.gaps.iter().map(move |gap| (gap.clone(), pods.clone()))
        }));
        let unseen = words::truncated_list(self.unseen_targets.iter().map(words::typed_name), 3);
        entries.extend(unknowns::about(Code::NotPlaced, unseen, |names| {
            format!("whether the pods that an autoscaler wants of {names} would run, since neither the input nor what was read has that workload")
        }));
        if has_cluster {
            entries.extend(unplaced::of_workloads(&self.workloads));
        }
        // This cluster has the input's namespaces and classes too.
        let Some(cluster) = results().next().filter(|_| has_cluster).map(|first| &first.before) else {
            return entries;
        };
        let needs = needs::of_workloads(cluster, &results().collect_vec());
        let needs = needs.into_iter().map(|need| (need, Bearing::Caveat)).collect();
        let unknown = unknowns::of(cluster, &results().map(|result| &result.assumptions).collect(), needs);
        // The entries above are about the pods as the input writes them, which policies know more of.
        entries.extend(unknown.into_iter().filter(|entry| entry.code != Code::AdmissionPolicy));

        let decisions =
            results().filter_map(|result| Some((result.applied.name(), result.queue.as_deref()?)));
        entries.extend(unknowns::of_queues(cluster, &decisions.collect_vec()));
        let unqueued =
            results().filter(|result| result.queue.is_none()).map(|result| &result.pod.metadata.namespace);
        entries.extend(unknowns::of_default_queues(cluster, unqueued));

        let stuck = results().flat_map(WorkloadResult::stuck);
        entries.extend(unknowns::autoscalers(stuck.filter_map(|at| at.stuck.scale_up())));
        entries.extend(results().filter(|result| result.is_cut_short).map(|result| {
            let (name, placed) = (words::typed_name(&result.applied.name()), result.placed);
            let message = format!(
                "whether more than {placed} pods of {name} would run: the simulation stopped at its limit"
            );
            Finding::not_checked(Code::LimitReached, message)
        }));
        entries
    }
}
