//! Node ports: each number belongs to one Service in the whole cluster, whatever its protocol.

use rustc_hash::FxHashMap;

use super::{Basis, Findings, Gap, Problem, Submitted};
use crate::{
    cluster::{Cluster, KindCoverage},
    model::{Kind, Object, Ref, Service},
};

pub struct PortTaken {
    /// In `spec.ports`; none for the health check's port.
    pub index: Option<usize>,
    pub port: i32,
    pub holder: Ref,
}

impl Submitted {
    pub fn names_node_port(&self) -> bool {
        matches!(&self.object, Some(Object::Service(service)) if service.node_ports().next().is_some())
    }
}

#[derive(Default)]
pub(super) struct NodePorts {
    holders: FxHashMap<i32, Ref>,
    /// Every stored Service was read, with its ports.
    is_complete: bool,
}

impl NodePorts {
    pub fn new(cluster: &Cluster, input: &[Submitted]) -> Self {
        if !input.iter().any(Submitted::names_node_port) {
            return Self::default();
        }
        let held = cluster
            .services
            .iter()
            .flat_map(|service| service.node_ports().map(|(_, port)| (port, service.metadata.reference())));
        let is_complete = *cluster.coverage.reach(Kind::Service) == KindCoverage::All
            && !cluster.services.iter().any(|service| service.is_selector_only());
        Self { holders: held.collect(), is_complete }
    }

    pub fn check(&self, service: &Service, at: usize, basis: Basis, found: &mut Findings) {
        let (name, mut is_unsure) = (service.metadata.reference(), false);
        for (index, port) in service.node_ports() {
            match self.holders.get(&port) {
                Some(holder) if *holder == name => {}
                Some(holder) => {
                    found
                        .problems
                        .push((at, Problem::PortTaken(PortTaken { index, port, holder: holder.clone() })));
                }
                None => is_unsure = basis == Basis::Cluster && !self.is_complete,
            }
        }
        if is_unsure {
            found.gap(Gap::NodePorts, at);
        }
    }

    /// An update frees the stored Service's ports, but for those that the manifest leaves to the server.
    pub fn store(&mut self, service: &Service, live: Option<&Object>) {
        if let Some(Object::Service(live)) = live {
            for (index, port) in live.node_ports() {
                let is_kept = match index {
                    None => service.is_load_balancer() && service.spec.health_check_node_port == 0,
                    Some(index) => {
                        let mut ports = service.spec.ports.iter().filter(|_| service.has_node_ports());
                        ports.any(|new| new.name == live.spec.ports[index].name && new.node_port == 0)
                    }
                };
                if !is_kept {
                    self.holders.remove(&port);
                }
            }
        }
        self.holders.extend(service.node_ports().map(|(_, port)| (port, service.metadata.reference())));
    }
}
