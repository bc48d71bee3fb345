//! Has the admission policies of the cluster and of the input judge each object. Pods are judged in simulation.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Job,
    admission::{kind_of, makes_pods, read_configuration, report_blocker},
};
use crate::{
    admission::policy::{self, Denial, Judgement},
    cluster::Documents,
    commands::fetch,
    error::Result,
    findings::Finding,
    manifest::{File, Manifest, Refused, RefusedAt, Standing, custom::Definitions, schema},
    model::{Kind, Object, Ref, annotation},
    source::{Source, decode_manifest},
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

fn typed_name(manifest: &Manifest, name: &Ref) -> String {
    format!("{}/{}", manifest.kind().to_lowercase(), name.name)
}

impl Job<'_> {
    /// Returns the input as policies see it, with the cluster's params, if there is any policy.
    pub(super) fn judge_by_policies(
        &self,
        files: &mut [File],
        definitions: &Definitions,
        mut source: Option<&mut Source>,
        not_checked: &mut Vec<Finding>,
    ) -> Result<Option<Documents>> {
        let all = files.iter_mut().flat_map(|file| &mut file.manifests);
        let mut valid = all.filter(|manifest| !manifest.has_error()).collect_vec();
        let is_checked = |manifest: &Manifest| manifest.standing == Standing::Checked;
        let brings_policies = valid.iter().any(|manifest| is_checked(manifest) && is_policy(manifest));
        // The server's verdict wins, but it knows nothing of the input's policies.
        let is_due =
            |manifest: &Manifest| is_checked(manifest) && (brings_policies || !manifest.passed_dry_run);
        if let Some(source) = source.as_deref_mut()
            && valid.iter().any(|manifest| makes_pods(manifest) || is_due(manifest))
        {
            let input = valid.iter().map(|manifest| &**manifest);
            not_checked.extend(read_configuration(source, &[Kind::ValidatingAdmissionPolicy], input)?);
        }
        if !brings_policies && !source.as_deref().is_some_and(|source| policy::exist(source.objects())) {
            return Ok(None);
        }
        let mut cluster = match source {
            Some(source) => {
                // Whether a workload is created or updated decides which policies apply.
                let own = valid.iter().filter(|manifest| is_checked(manifest) && makes_pods(manifest));
                let own = own
                    .filter_map(|one| Some((kind_of(one)?, Some(one.namespace_or(&self.namespace).into()))));
                let surroundings = [(Kind::Namespace, None), (Kind::ValidatingAdmissionPolicyBinding, None)];
                fetch(source, own.filter(|(kind, _)| *kind != Kind::Pod).chain(surroundings).collect())?;
                source.cluster()
            }
            None => self.no_cluster(),
        };

        let mut documents = Documents::clone(&cluster.documents);
        let named = valid.iter().map(|manifest| self.resource_of(manifest, definitions)).collect_vec();
        for (manifest, (name, _)) in valid.iter().zip(&named) {
            let is_built_in = schema::is_built_in(manifest.api_version(), manifest.kind(), self.version);
            // A skipped object may be malformed. Only a custom resource is of use without being checked.
            if is_built_in && !is_checked(manifest) {
                continue;
            }
            let object = policy::stored(name, definitions.with_defaults(manifest), is_built_in);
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
            let subject = typed_name(manifest, name);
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
        not_checked.extend(words::policy::not_checked(gaps));
        Ok(Some(documents))
    }

    /// An object's name, and its kind's plural if that is known.
    pub(super) fn resource_of(
        &self,
        manifest: &Manifest,
        definitions: &Definitions,
    ) -> (Ref, Option<String>) {
        let (api_version, kind) = (manifest.api_version(), manifest.kind());
        let built_in = schema::plural(api_version, kind, self.version);
        let resource = built_in
            .map(|plural| (plural, schema::is_namespaced(api_version, kind, self.version)))
            .or(definitions.resource(api_version, kind));
        let is_namespaced =
            resource.map_or(!manifest.namespace().is_empty(), |(_, is_namespaced)| is_namespaced);
        let name = Some(manifest.name()).filter(|name| !name.is_empty());
        let name = Ref {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: if is_namespaced { manifest.namespace_or(&self.namespace).into() } else { "".into() },
            name: name.unwrap_or(manifest.at().path("metadata.generateName").str()).into(),
        };
        (name, resource.map(|(plural, _)| plural.to_owned()))
    }
}

/// Whether its controller has nothing new to make.
fn is_at_rest(live: Option<Object>, manifest: &Manifest) -> bool {
    let digest = |object: &Object| object.metadata().annotations.get(annotation::TEMPLATE_DIGEST).cloned();
    live.is_some_and(|live| match live.kind() {
        Kind::Deployment => {
            decode_manifest(manifest.root.to_json()).is_some_and(|new| digest(&new) == digest(&live))
        }
        kind => kind != Kind::CronJob,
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
