//! Asks the API server what it makes of each manifest. Only it knows its webhooks and policies.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    analysis::{
        check::{is_submitted, server_replies, typed_name},
        objects::Basis,
    },
    cluster::Version,
    error::Result,
    findings::{Code, Finding},
    manifest::{
        File, Manifest, Node,
        custom::Definitions,
        deploy::{Deploy, Method},
        gates, immutable,
    },
    model::{Text, annotation},
    sorting::Ordered,
    source::{Answer, Api, ApiError, Applied, Apply, Served, decode_manifest},
    words,
};

pub struct ApplyOptions<'a> {
    /// For objects that name none.
    pub namespace: &'a str,
    pub deploy: &'a Deploy,
    /// The deployer's own, if none is given.
    pub field_manager: Option<&'a str>,
    pub version: Version,
}

/// Why the server gave no verdict on an object.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Unjudged {
    /// A dry run stores nothing, so no permission would help.
    Needs(String),
    Failed(String),
}

/// Each manifest that is due, and itself as written: checking has changed the trees that had mistakes.
fn due<'a>(files: &'a mut [File], deploy: &Deploy) -> (Vec<&'a mut Manifest>, Vec<Manifest>) {
    let pairs = files.iter_mut().flat_map(|file| {
        let mut written = [File::read(String::new(), file.text.clone())];
        deploy.prepare(&mut written);
        file.manifests.iter_mut().zip(std::mem::take(&mut written[0].manifests))
    });
    pairs.filter(|(manifest, written)| is_submitted(manifest) && !written.has_error()).unzip()
}

/// Adds the cluster's definitions of these apiVersions and kinds, as far as it has them and lets them be read.
pub fn fetch_definitions(api: &Api, wanted: &[(Text, Text)], definitions: &mut Definitions) {
    let kinds = wanted.iter().map(|(api_version, kind)| (api_version.as_str(), kind.as_str())).collect_vec();
    let served = api.discover(kinds.iter().map(|(api_version, _)| *api_version));
    api.definitions(&served, &kinds).iter().flatten().for_each(|crd| definitions.add_crd(crd));
    for (api_version, kind) in kinds {
        if let Some(names) = served.names(api_version, kind) {
            definitions.add_discovered(api_version, kind, names);
        }
    }
}

/// Applies each object as a dry run. Where the server gives no verdict, the offline one stands, and an entry says so.
pub fn ask(api: &Api, files: &mut [File], options: &ApplyOptions) -> (Basis, Vec<Finding>) {
    let (manifests, written) = due(files, options.deploy);
    let served = api.discover(written.iter().map(Manifest::api_version));
    let redefined = redefined_kinds(api, &served, &written);
    let (mut unjudged, mut judged) = (Vec::new(), false);

    let (mut sent, mut requests) = (Vec::new(), Vec::new());
    for (manifest, as_written) in manifests.into_iter().zip(&written) {
        match request(as_written, &served, options) {
            _ if redefined.contains(&(as_written.api_version(), as_written.kind())) => {
                unjudged.push((Unjudged::Needs("its CustomResourceDefinition".into()), as_written));
            }
            Ok(request) => {
                requests.push(request);
                sent.push((manifest, as_written));
            }
            Err(ApiError::NotFound) => {
                server_replies::not_served(manifest);
                judged = true;
            }
            Err(error) => unjudged.push((failure(&error), as_written)),
        }
    }

    let results = api.apply(&requests, options.field_manager.unwrap_or(options.deploy.field_manager()));
    for ((manifest, as_written), result) in sent.into_iter().zip(results) {
        let outcome = result.map_err(|error| failure(&error));
        match outcome.and_then(|applied| record(manifest, as_written, applied, &written, options.version)) {
            Ok(()) => judged = true,
            Err(why) => unjudged.push((why, as_written)),
        }
    }

    let answered = judged && unjudged.iter().all(|(why, _)| matches!(why, Unjudged::Needs(_)));
    let by_cause =
        unjudged.into_iter().map(|(why, as_written)| (why, typed_name(as_written))).into_group_map();
    let not_checked = by_cause.into_iter().ordered().map(|(why, names)| {
        let why = match why {
            Unjudged::Needs(what) => format!("{what} in this input must be applied first"),
            Unjudged::Failed(why) => why,
        };
        Finding::not_checked(
            Code::DryRun,
            format!("only the offline checks judged {}: {why}", words::truncated_list(names, 3)),
        )
    });
    (if answered { Basis::Server } else { Basis::Cluster }, not_checked.collect())
}

fn failure(error: &ApiError) -> Unjudged {
    match error {
        ApiError::Forbidden { .. } => no_permission(),
        other => Unjudged::Failed(other.to_string()),
    }
}

fn no_permission() -> Unjudged {
    Unjudged::Failed("no permission for a dry run, which needs get, create and patch".into())
}

fn request(manifest: &Manifest, served: &Served, options: &ApplyOptions) -> Result<Apply, ApiError> {
    let ApplyOptions { namespace: home, deploy, .. } = *options;
    let (collection, namespace) =
        served.collection(manifest.api_version(), manifest.kind(), manifest.namespace_or(home))?;
    let mut object = manifest.root.to_json();
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        match namespace {
            Some(namespace)
                if metadata.get("namespace").is_none_or(|stated| stated.is_null() || stated == "") =>
            {
                metadata.insert("namespace".into(), namespace.into())
            }
            Some(_) => None,
            None => metadata.remove("namespace"),
        };
    }
    let is_hook = deploy.turn(manifest).is_some_and(|turn| turn.is_hook);
    if let Some(release) = deploy.release.as_ref().filter(|_| !is_hook) {
        let annotations =
            json!({annotation::HELM_RELEASE: release.name, "meta.helm.sh/release-namespace": home});
        let owned = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations}});
        json_patch::merge(&mut object, &owned);
    }
    let is_recreated = immutable::is_recreated(manifest);
    Ok(Apply {
        collection,
        object,
        method: deploy.method_of(manifest),
        is_recreated,
        must_be_new: is_hook && !is_recreated && matches!(deploy.method, Method::FromRelease { .. }),
        deployed: deploy
            .release
            .as_ref()
            .and_then(|release| release.deployed.get(&manifest.identity(home)))
            .cloned(),
    })
}

fn record(
    manifest: &mut Manifest,
    as_written: &Manifest,
    applied: Applied,
    input: &[Manifest],
    version: Version,
) -> Result<(), Unjudged> {
    // The server may blame a whole spec, where this names the field.
    if let Some(live) = applied.live.and_then(decode_manifest)
        && matches!(applied.answer, Answer::NotPermitted { .. } | Answer::Refused { code: 422, .. })
        && let Some(new) = decode_manifest(as_written.root.to_json())
    {
        immutable::check(manifest, &new, &live, version);
    }
    match applied.answer {
        Answer::Accepted { object, warnings } => {
            gates::keep_used(manifest, || Node::from(&object));
            server_replies::accepted(manifest, &warnings);
        }
        Answer::NotPermitted { .. } => return Err(no_permission()),
        Answer::Refused { message, causes, warnings, .. } => {
            if let Some(needed) = input.iter().find(|other| is_missed(other, as_written, &message)) {
                return Err(Unjudged::Needs(typed_name(needed)));
            }
            if as_written.kind() == "Secret" && message.starts_with("exceeded quota") {
                let why = "a quota has no room for a new Secret, and whether this one exists is never read";
                return Err(Unjudged::Failed(why.into()));
            }
            server_replies::refused(manifest, &message, &causes, &warnings);
        }
    }
    Ok(())
}

/// Whether `refused` was refused for the lack of `other`.
fn is_missed(other: &Manifest, refused: &Manifest, message: &str) -> bool {
    let name = other.name();
    let words = match other.kind() {
        "Namespace" => format!("namespaces \"{name}\" not found"),
        "ServiceAccount" => format!("serviceaccount \"{name}\" not found"),
        "PriorityClass" => format!("no PriorityClass with name {name} was found"),
        "RuntimeClass" => format!("RuntimeClass \"{name}\" not found"),
        "Role" | "ClusterRole" if refused.kind().ends_with("RoleBinding") => {
            format!("k8s.io \"{name}\" not found")
        }
        _ => return false,
    };
    message.contains(&words)
}

/// The kinds whose definition in the input is not yet the cluster's. The server would judge by the old one.
fn redefined_kinds<'a>(api: &Api, served: &Served, input: &'a [Manifest]) -> Vec<(&'a str, &'a str)> {
    let crds = input.iter().filter(|manifest| manifest.kind() == "CustomResourceDefinition").collect_vec();
    let used = input.iter().map(|manifest| (manifest.api_version(), manifest.kind())).unique();
    let defined = used.filter_map(|(api_version, kind)| {
        let (group, version) = api_version.split_once('/')?;
        let mut specs = crds.iter().map(|crd| crd.at().get("spec"));
        let spec =
            specs.rfind(|spec| spec.get("group").str() == group && spec.path("names.kind").str() == kind)?;
        let crd_version = spec.get("versions").items().find(|one| one.get("name").str() == version)?;
        Some(((api_version, kind), (version, crd_version.get("schema").node()?.to_json())))
    });
    let (kinds, schemas): (Vec<_>, Vec<_>) = defined.unzip();
    let is_new = |live: &Result<Value, ApiError>, version: &str, schema: &Value| match live {
        Ok(crd) => {
            let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
            !versions.any(|one| one["name"] == version && one["schema"] == *schema)
        }
        Err(error) => *error == ApiError::NotFound,
    };
    let compared = kinds.iter().zip(schemas).zip(api.definitions(served, &kinds));
    compared
        .filter(|((_, (version, schema)), live)| is_new(live, version, schema))
        .map(|((kind, _), _)| *kind)
        .collect()
}
