//! Affinity terms and spread constraints that have no effect, or one that cannot be met.

use itertools::Itertools;

use super::{Input, Subject, input::decode};
use crate::{
    cluster::{Cluster, spelling},
    findings::Code,
    manifest::{At, Checker},
    model::{
        CONTROLLER_REVISION_HASH, Kind, LabelSelector, POD_TEMPLATE_HASH, PodAffinityTerm, Requirement, Text,
    },
};

/// Controllers put these on pods, so no template shows them.
const ADDED_LABELS: [&str; 6] = [
    POD_TEMPLATE_HASH,
    CONTROLLER_REVISION_HASH,
    "job-name",
    "batch.kubernetes.io/",
    "statefulset.kubernetes.io/",
    "apps.kubernetes.io/",
];

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Affinity,
    AntiAffinity,
    Spread,
}

#[derive(Clone, Copy)]
struct Term<'a> {
    at: At<'a>,
    rule: Rule,
    is_required: bool,
}

impl Term<'_> {
    fn name(self) -> &'static str {
        match self.rule {
            Rule::Affinity => "affinity",
            Rule::AntiAffinity => "anti-affinity",
            Rule::Spread => "spread",
        }
    }
}

fn terms(pod: At<'_>) -> impl Iterator<Item = Term<'_>> {
    let sides = [("podAffinity", Rule::Affinity), ("podAntiAffinity", Rule::AntiAffinity)];
    let affinities = sides.into_iter().flat_map(move |(side, rule)| {
        let side = pod.get("affinity").get(side);
        let required = side.get("requiredDuringSchedulingIgnoredDuringExecution").items();
        let preferred = side.get("preferredDuringSchedulingIgnoredDuringExecution").items();
        let all = required.map(|at| (at, true)).chain(preferred.map(|at| (at.get("podAffinityTerm"), false)));
        all.map(move |(at, is_required)| Term { at, rule, is_required })
    });
    affinities.chain(pod.get("topologySpreadConstraints").items().map(|at| Term {
        at,
        rule: Rule::Spread,
        is_required: at.get("whenUnsatisfiable").str() == "DoNotSchedule",
    }))
}

pub(super) fn check(c: &mut Checker, one: &Subject, input: &Input) {
    for term in one.pod_spec().into_iter().flat_map(terms) {
        // A mistake in such a term leaves pods Pending, which the placement check already reports.
        if term.rule == Rule::Affinity && term.is_required && one.is_unplaced() {
            continue;
        }
        if !term.at.get("labelSelector").is_set() {
            no_selector(c, term);
            continue;
        }
        let Some(cluster) = input.setting.cluster else { continue };
        // A spread constraint has the same selector and key, and looks at its own namespace.
        let Some(decoded) = decode::<PodAffinityTerm>(term.at) else { continue };
        let Some(selector) = &decoded.label_selector else { continue };
        let home = Text::from(one.namespace);
        let selects_itself =
            selector.matches(&one.pod_labels()) && cluster.term_covers(&decoded, &home, &home);
        if !selects_itself && selects_nothing(&decoded, selector, &home, input, cluster) {
            let message = format!("this {} selects {selector}, which no pod here has", term.name());
            c.warning(term.at.get("labelSelector"), Code::SelectsNothing, message).help(
                match one.pod_labels() {
                    labels if labels.is_empty() => "to count its own pods, give them these labels".into(),
                    labels => format!("check the labels and the namespace; its own pods have {labels}"),
                },
            );
        }
        if !cluster.coverage.knows_all(Kind::Node) || cluster.all_nodes().is_empty() {
            continue;
        }
        if cluster.node_index.topology(&decoded.topology_key).labelled.is_empty() {
            if !(term.rule == Rule::Spread && term.is_required && one.is_unplaced()) {
                unknown_key(c, term, cluster);
            }
        } else if term.rule == Rule::AntiAffinity && term.is_required && selects_itself && !one.is_unplaced()
        {
            too_few_domains(c, term, &decoded, one, input, cluster);
        }
    }
}

fn no_selector(c: &mut Checker, term: Term) {
    let effect = match term {
        Term { rule: Rule::Affinity, is_required: true, .. } => "no node can meet it",
        _ => "has no effect",
    };
    let message = format!("this {} has no labelSelector, so it counts no pod and {effect}", term.name());
    c.warning(term.at.get("labelSelector"), Code::NoSelector, message)
        .help("add a labelSelector with the labels of the pods to count");
}

fn selects_nothing(
    term: &PodAffinityTerm,
    selector: &LabelSelector,
    home: &Text,
    input: &Input,
    cluster: &Cluster,
) -> bool {
    let is_added = |wanted: Requirement| ADDED_LABELS.iter().any(|start| wanted.key.starts_with(start));
    let stays_home = term.namespaces.is_empty() && term.namespace_selector.is_none();
    let is_seen = cluster.coverage.was_listed(Kind::Pod, if stays_home { home } else { "" });
    if !is_seen || selector.requirements().any(is_added) || cluster.selected_by(term, home).next().is_some() {
        return false;
    }
    let namespaces: Vec<&str> = match term.namespace_selector {
        _ if stays_home => vec![home],
        None => term.namespaces.iter().map(Text::as_str).collect(),
        // The input may relabel any of them.
        Some(_) => input.objects.iter().map(|one| one.namespace).unique().collect(),
    };
    // A CronJob between runs has no pods, but will.
    let is_due = |namespace: &str| {
        cluster.cron_jobs.within(namespace).any(|job| selector.matches(&job.template().metadata.labels))
    };
    !namespaces
        .into_iter()
        .any(|namespace| input.selected(namespace, selector).next().is_some() || is_due(namespace))
}

fn unknown_key(c: &mut Checker, term: Term, cluster: &Cluster) {
    let at = term.at.get("topologyKey");
    let effect = match term {
        Term { rule: Rule::Affinity | Rule::Spread, is_required: true, .. } => "cannot be met",
        _ => "has no effect",
    };
    let keys = cluster.node_index.label_keys().collect_vec();
    let help = match spelling::closest_label_key(at.str(), &keys) {
        Some(meant) => format!("nodes have {meant}: write topologyKey: {meant}"),
        None => "label the nodes, or use a key that they have: kubectl get nodes --show-labels".into(),
    };
    let message = format!("no node has the label {}, so this {} {effect}", at.str(), term.name());
    c.warning(at, Code::UnknownTopologyKey, message).help(help);
}

fn too_few_domains(
    c: &mut Checker,
    term: Term,
    decoded: &PodAffinityTerm,
    one: &Subject,
    input: &Input,
    cluster: &Cluster,
) {
    let (index, rules, key) = (&cluster.node_index, one.node_rules(), &decoded.topology_key);
    let (open, topology) =
        (index.allowed_for(&rules).minus(&index.tainted_against(&rules)), index.topology(key));
    let domains = open.iter().filter_map(|node| topology.domain(node)).unique().count();
    let replicas = input.replicas(one);
    if replicas <= domains.max(1) || open.is_empty() || !decoded.mismatch_label_keys.is_empty() {
        return;
    }
    let rest = match open.minus(&topology.labelled).is_empty() {
        true => "stay Pending",
        false => "go to nodes without that label, where nothing keeps them apart",
    };
    let message =
        format!("{replicas} pods each need their own {key}, but its nodes have {domains}: the rest {rest}");
    c.warning(term.at.get("topologyKey"), Code::TooFewDomains, message)
        .help("make the term preferred, or use topologySpreadConstraints, which lets pods share evenly");
}
