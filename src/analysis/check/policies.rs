//! Has the admission policies of the cluster and of the input judge each object. Pods are judged in simulation.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    CheckContext,
    admission::{kind_of, report_blocker, typed_name, unread_configuration},
};
use crate::{
    admission::policy::{self, Denial, Judgement},
    analysis::{needs::Need, objects::Basis, unknowns},
    cluster::{Cluster, Documents},
    findings::Finding,
    manifest::{File, Manifest, Refused, RefusedAt, Standing, schema, validate},
    model::{Kind, Object, Ref},
    source::decode_manifest,
    words,
};

const POLICY_KINDS: [Kind; 4] = [
    Kind::ValidatingAdmissionPolicy,
    Kind::ValidatingAdmissionPolicyBinding,
    Kind::MutatingAdmissionPolicy,
    Kind::MutatingAdmissionPolicyBinding,
];

pub(super) fn is_policy(manifest: &Manifest) -> bool {
    kind_of(manifest).is_some_and(|kind| POLICY_KINDS.contains(&kind))
}

fn is_checked(manifest: &Manifest) -> bool {
    manifest.standing == Standing::Checked
}

fn brings_policies(files: &[File]) -> bool {
    validate::manifests(files)
        .any(|manifest| !manifest.has_error() && is_checked(manifest) && is_policy(manifest))
}

/// The server's verdict wins, but it knows nothing of the input's policies.
fn is_due(manifest: &Manifest, brings_policies: bool) -> bool {
    is_checked(manifest) && (brings_policies || !manifest.passed_dry_run)
}

fn meets_policies(files: &[File]) -> bool {
    let brings_policies = brings_policies(files);
    validate::manifests(files)
        .any(|manifest| !manifest.has_error() && (manifest.makes_pods() || is_due(manifest, brings_policies)))
}

impl CheckContext<'_> {
    pub(super) fn needs_for_policies(&self, cluster: &Cluster, files: &[File]) -> Vec<Need> {
        let mut needs =
            Vec::from_iter(meets_policies(files).then_some((Kind::ValidatingAdmissionPolicy, None)));
        if brings_policies(files) || policy::exist(cluster) {
            // Whether a workload is created or updated decides which policies apply.
            let valid =
                validate::manifests(files).filter(|manifest| !manifest.has_error() && is_checked(manifest));
            needs.extend(valid.filter_map(|manifest| {
                let kind = kind_of(manifest).filter(|kind| kind.is_workload())?;
                Some((kind, Some(manifest.namespace_or(self.namespace).into())))
            }));
            needs.extend([(Kind::Namespace, None), (Kind::ValidatingAdmissionPolicyBinding, None)]);
        }
        needs
    }

    /// Returns the input as policies see it, with the cluster's params, if there is any policy.
    pub(super) fn judge_by_policies(
        &self,
        files: &mut [File],
        cluster: &Cluster,
        not_checked: &mut Vec<Finding>,
    ) -> Option<Documents> {
        if self.basis != Basis::Files && meets_policies(files) {
            not_checked.extend(unread_configuration(
                cluster,
                &[Kind::ValidatingAdmissionPolicy],
                validate::manifests(files),
            ));
        }
        let brings_policies = brings_policies(files);
        if !brings_policies && !policy::exist(cluster) {
            return None;
        }
        let all = files.iter_mut().flat_map(|file| &mut file.manifests);
        let mut valid = all.filter(|manifest| !manifest.has_error()).collect_vec();
        let is_due = |manifest: &Manifest| is_due(manifest, brings_policies);
        let mut cluster = cluster.clone();
        let mut documents = Documents::clone(&cluster.documents);
        let named = valid.iter().map(|manifest| self.resource_of(manifest)).collect_vec();
        for (manifest, (name, _)) in valid.iter().zip(&named) {
            let is_built_in = schema::is_built_in(manifest.api_version(), manifest.kind(), self.version);
            // A skipped object may be malformed. Only a custom resource is of use without being checked.
            if is_built_in && !is_checked(manifest) {
                continue;
            }
            let object = policy::stored(name, self.definitions.with_defaults(manifest), is_built_in);
            documents.input.insert(name.clone(), Arc::new(object));
            if manifest.kind() == "Pod" && !is_due(manifest) {
                documents.judged.insert(name.clone());
            }
        }
        cluster.documents = Arc::new(documents.clone());
        let is_setting =
            |manifest: &Manifest| is_policy(manifest) || kind_of(manifest) == Some(Kind::Namespace);
        let mut for_namespaces = cluster.clone();
        for manifest in valid.iter().filter(|manifest| is_checked(manifest) && is_setting(manifest)) {
            let Some(object) = decode_manifest(manifest.root.to_json()) else { continue };
            if is_policy(manifest) {
                for_namespaces.put(object.clone());
            }
            cluster.put(object);
        }

        let mut gaps = Vec::new();
        for (manifest, (name, resource)) in valid.iter_mut().zip(&named) {
            let written = documents.input.get(name).filter(|_| is_checked(manifest));
            let Some(written) = written.filter(|_| kind_of(manifest) != Some(Kind::Pod)) else { continue };
            let subject = typed_name(manifest);
            if is_due(manifest) {
                // A Namespace of the input does not exist before it is applied.
                let cluster =
                    if kind_of(manifest) == Some(Kind::Namespace) { &for_namespaces } else { &cluster };
                let judgement = policy::of_object(cluster, name, resource.as_deref(), written);
                report(manifest, name, &judgement, None);
                gaps.extend(judgement.gaps.into_iter().map(|gap| (gap, subject.clone())));
            }
            if manifest.has_error() || is_at_rest(cluster.find(name), manifest) {
                continue;
            }
            for made in policy::offspring(name, written) {
                if cluster.find(&made.name).is_none() {
                    let judgement =
                        policy::of_object(&cluster, &made.name, Some(made.kind.plural()), &made.object);
                    report(manifest, name, &judgement, Some(made.kind));
                    let subject = format!("the {} of {subject}", made.kind.name());
                    gaps.extend(judgement.gaps.into_iter().map(|gap| (gap, subject.clone())));
                }
            }
        }
        not_checked.extend(unknowns::undecided_policies(gaps));
        Some(documents)
    }

    /// An object's name, and its kind's plural if that is known.
    pub(super) fn resource_of(&self, manifest: &Manifest) -> (Ref, Option<String>) {
        let (api_version, kind) = (manifest.api_version(), manifest.kind());
        let built_in = schema::plural(api_version, kind, self.version);
        let resource = built_in
            .map(|plural| (plural, schema::is_namespaced(api_version, kind, self.version)))
            .or(self.definitions.resource(api_version, kind));
        let is_namespaced =
            resource.map_or(!manifest.namespace().is_empty(), |(_, is_namespaced)| is_namespaced);
        let name = Ref {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: if is_namespaced { manifest.namespace_or(self.namespace).into() } else { "".into() },
            name: manifest.name_or_prefix().into(),
        };
        (name, resource.map(|(plural, _)| plural.to_owned()))
    }
}

/// Whether its controller has nothing new to make.
fn is_at_rest(live: Option<Object>, manifest: &Manifest) -> bool {
    let digest = |object: &Object| object.workload()?.template_digest().cloned();
    live.is_some_and(|live| match live.kind().behaviour() {
        behaviour if behaviour.rolls_replica_sets() => {
            decode_manifest(manifest.root.to_json()).is_some_and(|new| digest(&new) == digest(&live))
        }
        behaviour => !behaviour.runs_on_schedule(),
    })
}

/// `made` is the kind that is judged, where it is not the manifest's own.
fn report(manifest: &mut Manifest, name: &Ref, judgement: &Judgement, made: Option<Kind>) {
    let subject = made.map_or("it".into(), |kind| format!("its {}", kind.name()));
    let mut say = |denial: &Denial, deed: &str, refusal: Option<Refused>| {
        let blocker = words::policy::denial(denial, &format!("{deed} {subject}"));
        let path = blocker.path.as_deref().filter(|_| made.is_none()).unwrap_or("metadata.name");
        report_blocker(manifest, path, &blocker, refusal);
    };
    for denial in &judgement.denials {
        let refusal = Refused {
            object: name.clone(),
            rule: policy::RULE,
            at: if made.is_some() { RefusedAt::Controller } else { RefusedAt::Object },
            checks: judgement.denials.iter().map(|denial| denial.policy.to_string()).unique().collect(),
        };
        say(denial, "denies", Some(refusal));
    }
    // A controller shows its warnings to nobody.
    for warning in judgement.warnings.iter().filter(|_| made.is_none()) {
        say(warning, "warns of", None);
    }
}
