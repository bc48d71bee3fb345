//! What a pod may do to its node, as far as Pod Security and the kubelet judge it.

use super::{Container, PodSpec, Text};

api_structs! {
    /// A pod's or a container's. Each sets only its own fields.
    pub struct SecurityContext {
        pub privileged: Option<bool>,
        pub allow_privilege_escalation: Option<bool>,
        pub run_as_non_root: Option<bool>,
        pub run_as_user: Option<i64>,
        pub capabilities: Option<Box<Capabilities>>,
        pub proc_mount: Option<Text>,
        pub seccomp_profile: Option<Profile>,
        pub app_armor_profile: Option<Profile>,
        pub se_linux_options: Option<Box<SeLinuxOptions>>,
        pub windows_options: Option<WindowsOptions>,
        pub supplemental_groups_policy: Option<Text>,
        pub sysctls: Vec<super::NameOnly>,
    }

    pub struct Capabilities {
        pub add: Vec<Text>,
        pub drop: Vec<Text>,
    }

    pub struct Profile {
        pub r#type: Text,
    }

    pub struct SeLinuxOptions {
        pub user: Text,
        pub role: Text,
        pub r#type: Text,
    }

    pub struct WindowsOptions {
        pub host_process: Option<bool>,
    }

    /// A probe or a lifecycle hook. It is kept only if it names a host, which is rare.
    pub struct Handler {
        pub http_get: HostOnly,
        pub tcp_socket: HostOnly,
    }

    pub struct HostOnly {
        pub host: Text,
    }

    pub struct Lifecycle {
        pub post_start: Handler,
        pub pre_stop: Handler,
    }
}

static UNSET: SecurityContext = SecurityContext {
    privileged: None,
    allow_privilege_escalation: None,
    run_as_non_root: None,
    run_as_user: None,
    capabilities: None,
    proc_mount: None,
    seccomp_profile: None,
    app_armor_profile: None,
    se_linux_options: None,
    windows_options: None,
    supplemental_groups_policy: None,
    sysctls: Vec::new(),
};

impl PodSpec {
    pub fn security(&self) -> &SecurityContext {
        self.security_context.as_deref().unwrap_or(&UNSET)
    }

    /// `spec.os.name`, or empty.
    pub fn os_name(&self) -> &str {
        self.os.as_ref().map_or("", |os| os.name.as_str())
    }
}

impl Container {
    pub fn security(&self) -> &SecurityContext {
        self.security_context.as_deref().unwrap_or(&UNSET)
    }

    /// The hosts that its probes and hooks name, in place of the pod's own address.
    pub fn handler_hosts(&self) -> impl Iterator<Item = &Text> {
        let probes = [&self.liveness_probe, &self.readiness_probe, &self.startup_probe];
        let hooks = self.lifecycle.iter().flat_map(|hooks| [&hooks.post_start, &hooks.pre_stop]);
        let handlers = probes.into_iter().filter_map(|probe| probe.as_deref()).chain(hooks);
        handlers.flat_map(|one| [&one.http_get.host, &one.tcp_socket.host]).filter(|host| !host.is_empty())
    }
}
