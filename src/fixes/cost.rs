//! What a fix costs beyond its edits: the pods that restart, and the tool that would undo it.

use std::{collections::HashSet, sync::Arc};

use serde::Serialize;

use super::{Action, Edit, FixStep};
use crate::{
    cluster::Cluster,
    model::{Kind, Meta, Object, Pod, Ref, Text, Updates, annotation},
    workloads,
};

/// How many running pods these steps and their edits replace or delete.
pub(super) fn restarts(cluster: &Cluster, steps: &[FixStep], edits: &[Edit]) -> usize {
    let pods_of = |name: &Ref| {
        cluster.workload(name).map(|workload| workloads::pods(cluster, workload)).unwrap_or_default()
    };
    let mut ended: Vec<Arc<Pod>> = Vec::new();
    for Edit { before, after } in edits {
        if let (Some(Object::Pod(pod)), None) = (before, after) {
            ended.push(pod.clone());
        }
        let [Some(old), Some(new)] = [before, after].map(|side| side.as_ref().and_then(Object::workload))
        else {
            continue;
        };
        // A Job's template is immutable, so the Job is made anew.
        if old.template() != new.template()
            && (workloads::rolls(&new) || new.behaviour().updates == Updates::ByRecreation)
        {
            let rolls = |pod: &Arc<Pod>| {
                !new.behaviour().numbers_pods
                    || pod.ordinal().is_none_or(|at| at >= workloads::first_updated(&new))
            };
            ended.extend(pods_of(&new.metadata.reference()).into_iter().filter(rolls));
        }
    }
    let is_running = |pod: &Arc<Pod>| pod.is_active() && !pod.is_pending();
    for FixStep { subject, action } in steps {
        let running = || pods_of(subject).into_iter().filter(is_running);
        match action {
            Action::Restart => ended.extend(running()),
            Action::NoSurge { .. } => ended.extend(running().filter(|pod| cluster.is_stale(pod))),
            Action::Scale { to, .. } => ended.extend(running().skip(*to)),
            _ => {}
        }
    }
    ended.into_iter().filter(is_running).map(|pod| pod.metadata.reference()).collect::<HashSet<_>>().len()
}

/// What applies an object from its source, and so undoes an edit made in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Deployer {
    pub tool: Tool,
    /// Of the release, Application, HelmRelease or Kustomization.
    pub name: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Tool {
    #[serde(rename = "helm")]
    Helm,
    #[serde(rename = "argocd")]
    ArgoCd,
    #[serde(rename = "flux")]
    FluxHelmRelease,
    #[serde(rename = "flux")]
    FluxKustomization,
}

impl Deployer {
    /// Flux and Argo CD come before Helm, since what they install from a chart has Helm's marks too.
    pub fn of(meta: &Meta) -> Option<Self> {
        // What a controller makes only inherits the marks.
        if meta.controller().is_some() {
            return None;
        }
        let label = |key: &str| meta.labels.get(key).map(Text::as_str);
        let note = |key: &str| meta.annotations.get(key).map(Text::as_str);
        let application = note(annotation::ARGO_CD_TRACKING_ID).and_then(|id| id.split(':').next());
        // A StatefulSet's claims get its labels, but are no part of the release.
        let is_charted =
            label("app.kubernetes.io/managed-by") == Some("Helm") && meta.kind != Kind::PersistentVolumeClaim;
        let instance = label("app.kubernetes.io/instance").or(label("release")).filter(|_| is_charted);
        let marks = [
            (Tool::FluxHelmRelease, label("helm.toolkit.fluxcd.io/name")),
            (Tool::FluxKustomization, label("kustomize.toolkit.fluxcd.io/name")),
            (Tool::ArgoCd, application.or(label("argocd.argoproj.io/instance"))),
            (Tool::Helm, note(annotation::HELM_RELEASE).or(instance)),
        ];
        marks.into_iter().find_map(|(tool, name)| Some(Self { tool, name: name?.into() }))
    }
}
