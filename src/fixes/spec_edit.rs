//! Edits to a pod spec. They name what they change, so that one fits both a pod and its template.

use itertools::Itertools;

use crate::{
    admission::{ClassField, Side, pod_security::Setting},
    model::{
        Container, InclusionPolicy, Map, NodeSelectorTerm, Operator, POD_TEMPLATE_HASH, PodSpec,
        PreferredNodeTerm, PreferredPodTerm, Profile, Quantity, Requirement, SpreadConstraint, Taint, Text,
        Toleration, TolerationOperator, Volume, WhenUnsatisfiable,
    },
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SpecEdit {
    Rename {
        field: Field,
        from: Text,
        to: Text,
    },
    /// With `instead_of`, a near miss is corrected.
    Tolerate {
        taint: Taint,
        instead_of: Option<Toleration>,
        /// What the taint keeps its nodes for, if the pod has not asked for that.
        reserved: Option<super::Reserved>,
    },
    Amounts {
        why: Why,
        figures: Vec<Figure>,
    },
    /// Does without a device or huge pages.
    DropResource(Text),
    /// Takes the place of a claim.
    EmptyDir(Text),
    DropSelector(Requirement),
    /// The requirements become a preference. With none, the required node affinity goes.
    PreferNodes {
        term: usize,
        requirements: Vec<Requirement>,
    },
    DropHostPort(i32),
    /// Removes a field, so that admission fills it in.
    LeaveToClass(ClassField),
    /// States what Pod Security wants stated.
    Secure(Vec<Setting>),
    Spread {
        index: usize,
        key: Text,
        relax: Relax,
    },
    PreferPods {
        anti: bool,
        index: usize,
        key: Text,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    NodeLabelKey,
    /// The value wanted for this label.
    NodeLabelValue(Text),
    TopologyKey,
    Resource,
    Claim,
    ServiceAccount,
    PriorityClass,
    RuntimeClass,
    Scheduler,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Why {
    WrongUnit,
    /// To what fits, which is this share of the old request, in percent.
    Lowered(u8),
    /// A quota makes every container state them.
    Demanded,
    /// A LimitRange bounds them.
    Bounded,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Figure {
    /// None is the pod as a whole.
    pub container: Option<Text>,
    pub side: Side,
    pub resource: Text,
    pub from: Option<Quantity>,
    pub to: Quantity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relax {
    HonorTaints,
    HonorAffinity,
    PerRevision,
    NoMinDomains,
    ScheduleAnyway,
}

impl SpecEdit {
    /// The edited spec; none if the edit changes nothing there, or would make it invalid.
    pub fn applied_to(&self, spec: &PodSpec) -> Option<PodSpec> {
        let mut new = spec.clone();
        self.apply(&mut new)?;
        let spreads = new.topology_spread_constraints.iter();
        let is_valid = spreads.map(|spread| (&spread.topology_key, &spread.when_unsatisfiable)).all_unique();
        (is_valid && new != *spec).then_some(new)
    }

    fn apply(&self, spec: &mut PodSpec) -> Option<()> {
        match self {
            Self::Rename { field, from, to } => rename(spec, field, from, to),
            Self::Tolerate { taint: Taint { key, value, effect }, instead_of, .. } => {
                let operator =
                    if value.is_empty() { TolerationOperator::Exists } else { TolerationOperator::Equal };
                let (key, value, effect) = (key.clone(), value.clone(), effect.clone());
                let new = Toleration { key, operator, value, effect, toleration_seconds: None };
                match instead_of {
                    Some(old) => *spec.tolerations.iter_mut().find(|toleration| *toleration == old)? = new,
                    None => spec.tolerations.push(new),
                }
            }
            Self::Amounts { figures, .. } => {
                for Figure { container, side, resource, to, .. } in figures {
                    let resources = match container {
                        Some(name) => {
                            &mut spec
                                .all_containers_mut()
                                .find(|container| container.name == *name)?
                                .resources
                        }
                        None => &mut spec.resources,
                    };
                    let list =
                        if *side == Side::Request { &mut resources.requests } else { &mut resources.limits };
                    list.set(resource.clone(), to.clone());
                }
            }
            Self::DropResource(resource) => {
                for Container { resources, .. } in spec.all_containers_mut() {
                    resources.requests.remove(resource);
                    resources.limits.remove(resource);
                }
            }
            Self::EmptyDir(claim) => {
                let names_it = |volume: &&mut Volume| {
                    volume.persistent_volume_claim.as_ref().is_some_and(|source| source.claim_name == *claim)
                };
                for volume in spec.volumes.iter_mut().filter(names_it) {
                    (volume.persistent_volume_claim, volume.empty_dir) = (None, Some(Box::default()));
                }
            }
            Self::Secure(settings) => settings.iter().for_each(|setting| secure(spec, *setting)),
            Self::LeaveToClass(field) => field.clear(spec),
            Self::DropSelector(wanted) => spec.node_selector.remove(&wanted.key),
            Self::PreferNodes { term, requirements } => prefer_nodes(spec, *term, requirements)?,
            Self::DropHostPort(number) => {
                let ports = spec.all_containers_mut().flat_map(|container| container.ports.iter_mut());
                for port in ports.filter(|port| port.host_port == *number) {
                    (port.host_port, port.host_ip) = (0, Text::default());
                }
            }
            Self::Spread { index, relax, .. } => {
                relax_spread(&mut spec.topology_spread_constraints, *index, *relax)?
            }
            Self::PreferPods { anti, index, .. } => {
                let affinity = spec.affinity.as_mut()?;
                let side = if *anti { &mut affinity.pod_anti_affinity } else { &mut affinity.pod_affinity };
                let pod_affinity_term = side.required.get(*index)?.clone();
                side.required.remove(*index);
                side.preferred.push(PreferredPodTerm { weight: 100, pod_affinity_term });
            }
        }
        Some(())
    }
}

/// A setting goes on the pod where it can, so that it covers containers that are added later.
fn secure(spec: &mut PodSpec, setting: Setting) {
    match setting {
        Setting::RunAsNonRoot => spec.security_context.get_or_insert_default().run_as_non_root = Some(true),
        Setting::DefaultSeccomp => {
            let profile = Profile { r#type: "RuntimeDefault".into() };
            spec.security_context.get_or_insert_default().seccomp_profile = Some(profile);
        }
        Setting::NoPrivilegeEscalation => {
            for container in spec.all_containers_mut() {
                container.security_context.get_or_insert_default().allow_privilege_escalation = Some(false);
            }
        }
        Setting::DropAllCapabilities => {
            for container in spec.all_containers_mut() {
                let context = container.security_context.get_or_insert_default();
                let dropped = &mut context.capabilities.get_or_insert_default().drop;
                if dropped.iter().all(|name| name != "ALL") {
                    dropped.push("ALL".into());
                }
            }
        }
    }
}

fn rename_key<V: Clone>(map: &mut Map<V>, from: &Text, to: &Text) {
    if let Some(value) = map.get(from).filter(|_| !map.has(to)).cloned() {
        map.remove(from);
        map.set(to.clone(), value);
    }
}

fn node_requirements(spec: &mut PodSpec) -> impl Iterator<Item = &mut Requirement> {
    let selectors = spec.affinity.iter_mut().flat_map(|affinity| &mut affinity.node_affinity.required);
    selectors
        .flat_map(|selector| &mut selector.node_selector_terms)
        .flat_map(|term| &mut term.match_expressions)
}

fn rename(spec: &mut PodSpec, field: &Field, from: &Text, to: &Text) {
    let swap = |name: &mut Text| {
        if name == from {
            *name = to.clone();
        }
    };
    match field {
        Field::NodeLabelKey => {
            rename_key(&mut spec.node_selector, from, to);
            node_requirements(spec).for_each(|wanted| swap(&mut wanted.key));
        }
        Field::NodeLabelValue(key) => {
            if spec.node_selector.get(key) == Some(from) {
                spec.node_selector.set(key.clone(), to.clone());
            }
            let listing = node_requirements(spec)
                .filter(|wanted| wanted.key == *key && wanted.operator == Operator::In);
            listing.flat_map(|wanted| &mut wanted.values).for_each(swap);
        }
        Field::TopologyKey => {
            spec.topology_spread_constraints.iter_mut().for_each(|spread| swap(&mut spread.topology_key));
            let terms = spec.affinity.iter_mut().flat_map(|affinity| &mut affinity.pod_affinity.required);
            terms.for_each(|term| swap(&mut term.topology_key));
        }
        Field::Resource => {
            for Container { resources, .. } in spec.all_containers_mut() {
                rename_key(&mut resources.requests, from, to);
                rename_key(&mut resources.limits, from, to);
            }
        }
        Field::Claim => {
            let sources = spec.volumes.iter_mut().flat_map(|volume| &mut volume.persistent_volume_claim);
            sources.for_each(|source| swap(&mut source.claim_name));
        }
        Field::ServiceAccount => swap(&mut spec.service_account_name),
        Field::PriorityClass => swap(&mut spec.priority_class_name),
        Field::RuntimeClass => swap(&mut spec.runtime_class_name),
        Field::Scheduler => swap(&mut spec.scheduler_name),
    }
}

fn prefer_nodes(spec: &mut PodSpec, term: usize, requirements: &[Requirement]) -> Option<()> {
    let affinity = &mut spec.affinity.as_mut()?.node_affinity;
    let term = affinity.required.as_mut()?.node_selector_terms.get_mut(term)?;
    let (mut preference, old) = (NodeSelectorTerm::default(), std::mem::take(term));
    let is_softened = |wanted: &Requirement| requirements.contains(wanted);
    (preference.match_expressions, term.match_expressions) =
        old.match_expressions.into_iter().partition(is_softened);
    (preference.match_fields, term.match_fields) = old.match_fields.into_iter().partition(is_softened);
    // A term with nothing left would match no node, where it is meant to match all.
    if *term == NodeSelectorTerm::default() {
        affinity.required = None;
    }
    if preference != NodeSelectorTerm::default() {
        affinity.preferred.push(PreferredNodeTerm { weight: 100, preference });
    }
    Some(())
}

fn relax_spread(constraints: &mut Vec<SpreadConstraint>, index: usize, relax: Relax) -> Option<()> {
    let key = constraints.get(index)?.topology_key.clone();
    let has_soft_twin = constraints.iter().filter(|spread| spread.topology_key == key).count() > 1;
    let constraint = &mut constraints[index];
    match relax {
        Relax::HonorTaints => constraint.node_taints_policy = InclusionPolicy::Honor,
        Relax::HonorAffinity => constraint.node_affinity_policy = InclusionPolicy::Honor,
        Relax::PerRevision => constraint.match_label_keys.push(POD_TEMPLATE_HASH.into()),
        Relax::NoMinDomains => constraint.min_domains = None,
        Relax::ScheduleAnyway if has_soft_twin => _ = constraints.remove(index),
        Relax::ScheduleAnyway => {
            constraint.when_unsatisfiable = WhenUnsatisfiable::ScheduleAnyway;
            constraint.min_domains = None;
        }
    }
    Some(())
}
