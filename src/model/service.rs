//! Services, and the addresses and node ports that they hold.

use super::{Labels, Meta, Text};

api_structs! {
    pub struct Service {
        pub metadata: Meta,
        pub spec: ServiceSpec,
    }

    pub struct ServiceSpec {
        pub selector: Labels,
        pub publish_not_ready_addresses: bool,
        pub r#type: Text,
        pub ports: Vec<ServicePort>,
        #[serde(rename = "clusterIP")]
        pub cluster_ip: Text,
        pub ip_families: Vec<Text>,
        pub health_check_node_port: i32,
        pub load_balancer_class: Text,
        pub allocate_load_balancer_node_ports: Option<bool>,
    }

    pub struct ServicePort {
        pub name: Text,
        pub port: i32,
        pub node_port: i32,
    }
}

impl Service {
    pub fn is_load_balancer(&self) -> bool {
        self.spec.r#type == "LoadBalancer"
    }

    pub fn has_node_ports(&self) -> bool {
        self.spec.r#type == "NodePort" || self.is_load_balancer()
    }

    /// The node ports that it names, each with its index in `spec.ports`; the health check's has none.
    pub fn node_ports(&self) -> impl Iterator<Item = (Option<usize>, i32)> {
        let ports = self.spec.ports.iter().enumerate().map(|(index, port)| (Some(index), port.node_port));
        ports.chain([(None, self.spec.health_check_node_port)]).filter(|(_, port)| *port != 0)
    }

    /// Whether a stored Service has lost all but its selector, as in an old snapshot.
    pub fn is_selector_only(&self) -> bool {
        self.spec.r#type.is_empty() && self.spec.ports.is_empty() && self.spec.cluster_ip.is_empty()
    }
}
