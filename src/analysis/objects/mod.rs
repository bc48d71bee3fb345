//! Would the input's own objects be stored, given those that exist and those before them in the input?
//!
//! Dry runs cannot tell, since each is judged alone. Pods are left to the simulation.

mod node_ports;
mod quotas;
mod resize;

use std::collections::{BTreeMap, BTreeSet};

use node_ports::NodePorts;
pub use node_ports::PortTaken;
use quotas::Ledger;
pub use quotas::{OverQuota, charges};
pub use resize::Resize;

use crate::{
    admission::{self, Refusal},
    cluster::Cluster,
    model::{Claim, Kind, Object, Quantity, Ref, Text},
    simulation::Input,
    workloads,
};

/// The kinds whose contents are read. Any other is only counted.
pub const READ_KINDS: [Kind; 11] = [
    Kind::ClusterResourceQuota,
    Kind::Namespace,
    Kind::PriorityClass,
    Kind::ResourceClaimTemplate,
    Kind::Service,
    Kind::PersistentVolumeClaim,
    Kind::ResourceClaim,
    Kind::ResourceQuota,
    Kind::LimitRange,
    Kind::StorageClass,
    Kind::DeviceClass,
];

/// One object of the input.
pub struct Submitted {
    /// Without a name if the server is to generate one.
    pub target: Ref,
    /// As a quota names it: `jobs.batch`.
    pub resource: Text,
    pub is_plural_guessed: bool,
    /// For `READ_KINDS`.
    pub object: Option<Object>,
    /// It takes the place of the stored object, and is no update of it.
    pub is_recreated: bool,
}

/// What stands behind the cluster that the input is held against.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// There is none, so every object is new.
    Files,
    Cluster,
    /// Dry runs have also accepted each object by itself.
    Server,
}

pub enum Problem {
    OverQuota(OverQuota),
    OutOfRange(Refusal),
    PortTaken(PortTaken),
    Resize(Resize),
    NamespaceTerminating(Text),
    /// The namespace lacks the label for it. `path` is that of the request.
    AdminAccess {
        namespace: Text,
        path: String,
    },
    /// This other PriorityClass is the global default already.
    SecondDefault(Text),
}

/// What could not be decided about an object.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// It hangs on whether the object exists, or on how many like it do.
    Quota {
        quota: Text,
        key: Text,
    },
    /// The key counts a resource of the object's group, and the plural of its kind is not known.
    Plural {
        quota: Text,
        key: Text,
    },
    NodePorts,
    /// The stored claim's capacity, or its class.
    Resize,
}

/// Each by the object's index in the input.
#[derive(Default)]
pub struct Findings {
    pub problems: Vec<(usize, Problem)>,
    pub gaps: BTreeMap<Gap, Vec<usize>>,
}

impl Findings {
    fn gap(&mut self, gap: Gap, at: usize) {
        self.gaps.entry(gap).or_default().push(at);
    }
}

/// The cluster with the input's namespaces, quotas, LimitRanges and classes, which hold for all of the input.
pub fn with_rules(cluster: &Cluster, input: &[Submitted]) -> Cluster {
    let rules = input.iter().filter_map(|one| one.object.as_ref()).filter(|object| {
        matches!(
            object.kind(),
            Kind::ResourceQuota
                | Kind::ClusterResourceQuota
                | Kind::LimitRange
                | Kind::StorageClass
                | Kind::DeviceClass
                | Kind::Namespace
        )
    });
    Input { objects: rules.cloned().collect(), ..Input::default() }.split(cluster).0
}

/// Applies the objects in order. One that is refused takes nothing from those after it.
pub fn admit(cluster: &Cluster, input: &[Submitted], basis: Basis) -> Findings {
    if input.is_empty() {
        return Findings::default();
    }
    let rules = with_rules(cluster, input);
    let (mut ledger, mut ports) =
        (Ledger::new(cluster, &rules, input, basis), NodePorts::new(cluster, input));
    let mut found = Findings::default();
    let stored_defaults = cluster.priority_classes.iter().filter(|class| class.global_default);
    let mut default_classes: BTreeSet<_> = stored_defaults.map(|class| class.metadata.name.clone()).collect();
    for (at, one) in input.iter().enumerate() {
        let (before, live) = (found.problems.len(), cluster.find(&one.target));
        let mut object = one.object.clone();
        if live.is_none() {
            found.problems.extend(refused_by_namespace(&rules, one).map(|problem| (at, problem)));
        }
        match (&one.object, live.as_ref().filter(|_| !one.is_recreated)) {
            (Some(Object::PriorityClass(class)), _) => {
                default_classes.remove(&one.target.name);
                match default_classes.first() {
                    _ if !class.global_default => {}
                    Some(other) => found.problems.push((at, Problem::SecondDefault(other.clone()))),
                    None => _ = default_classes.insert(one.target.name.clone()),
                }
            }
            (Some(Object::Service(service)), _) => ports.check(service, at, basis, &mut found),
            (Some(Object::PersistentVolumeClaim(claim)), Some(Object::PersistentVolumeClaim(live))) => {
                if basis != Basis::Server
                    && claim.size().map(Quantity::milli) != live.size().map(Quantity::milli)
                {
                    resize::check(&rules, claim, live, at, &mut found);
                    out_of_range(&rules, claim, at, &mut found);
                }
                object = Some(Object::PersistentVolumeClaim(live.grown_to(claim).into()));
            }
            (Some(Object::PersistentVolumeClaim(claim)), _) => {
                if cluster.coverage.knows(Kind::PersistentVolumeClaim, &one.target.namespace) {
                    out_of_range(&rules, claim, at, &mut found);
                }
                let claim = workloads::with_default_class(&rules, Claim::clone(claim));
                object = Some(Object::PersistentVolumeClaim(claim.into()));
            }
            _ => {}
        }
        if found.problems.len() == before {
            ledger.admit(at, object.as_ref(), live.as_ref(), &mut found);
        }
        if let Some(Object::Service(service)) = &object
            && found.problems.len() == before
        {
            ports.store(service, live.as_ref());
        }
    }
    ledger.fill_in_totals(&mut found);
    found
}

/// For an object that does not exist yet.
fn refused_by_namespace(rules: &Cluster, submitted: &Submitted) -> Option<Problem> {
    let namespace = submitted.target.namespace.clone();
    if rules.is_namespace_terminating(&namespace) {
        return Some(Problem::NamespaceTerminating(namespace));
    }
    let (spec, path) = match submitted.object.as_ref()? {
        Object::ResourceClaim(claim) => (&claim.spec, "spec"),
        Object::ResourceClaimTemplate(template) => (&template.spec.spec, "spec.spec"),
        _ => return None,
    };
    let path = format!("{path}.devices.requests[{}].exactly.adminAccess", spec.admin_request()?);
    rules.refuses_admin_access(&namespace).then_some(Problem::AdminAccess { namespace, path })
}

fn out_of_range(rules: &Cluster, claim: &Claim, at: usize, found: &mut Findings) {
    let refusals = admission::check_claim(rules, claim).into_iter();
    found.problems.extend(refusals.map(|refusal| (at, Problem::OutOfRange(refusal))));
}
