//! The checks of `baseline`, which forbids what a pod has to ask for.

use itertools::Itertools;
use smol_str::{ToSmolStr, format_smolstr};

use super::{
    Violation,
    subject::{Check, Culprits, Subject, flag, in_quotes, plural},
};
use crate::{
    cluster::Behaviour,
    model::{PodSpec, Profile, Text, annotation},
    sorting::OrderSlice,
};

/// In the API server's order.
pub(super) const CHECKS: [Check; 12] = [
    app_armor,
    capabilities,
    host_namespaces,
    host_paths,
    host_ports,
    handler_hosts,
    privileged,
    proc_mount,
    se_linux,
    seccomp,
    sysctls,
    host_process,
];

const DEFAULT_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// Each with the minor that first allowed it.
const SE_LINUX_TYPES: [(&str, u32); 5] = [
    ("", 0),
    ("container_t", 0),
    ("container_init_t", 0),
    ("container_kvm_t", 0),
    ("container_engine_t", 31),
];

const SAFE_SYSCTLS: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
    ("net.ipv4.tcp_notsent_lowat", 37),
];

fn is_listed(list: &[(&str, u32)], name: &str, minor: u32) -> bool {
    list.iter().any(|(known, since)| *known == name && minor >= *since)
}

fn of_pod(check: &'static str, path: String, detail: String) -> Violation {
    Violation { check, detail, path, cure: None }
}

fn unconfined(profile: Option<&Profile>) -> Option<Text> {
    let kind = &profile?.r#type;
    (!matches!(kind.as_str(), "RuntimeDefault" | "Localhost")).then(|| kind.clone())
}

/// The annotations that name a profile other than the runtime's own or a local one.
fn unconfined_annotations(subject: &Subject, is_about: fn(&str) -> bool) -> Vec<String> {
    let is_confined = |value: &str| {
        matches!(value, "" | "runtime/default" | "docker/default") || value.starts_with("localhost/")
    };
    let all = subject.pod.metadata.annotations.iter();
    let faulted = all.filter(|(key, value)| is_about(key) && !is_confined(value));
    faulted.map(|(key, value)| format!("{key}=\"{value}\"")).collect()
}

fn app_armor(subject: &Subject) -> Option<Violation> {
    let pod = subject.pod;
    let for_pod = unconfined(pod.spec.security().app_armor_profile.as_ref());
    let mut found = subject.containers(|container| match &container.security().app_armor_profile {
        Some(profile) => unconfined(Some(profile)),
        // The server copies an annotation into the field, unless the pod's own profile says the same.
        None => {
            (pod.metadata.annotations.get(&format!("{}{}", annotation::APP_ARMOR_PREFIX, container.name)))
                .filter(|value| {
                    *value == "unconfined" && for_pod.is_none() && pod.spec.os_name() != "windows"
                })
                .map(|_| Text::from("Unconfined"))
        }
    });
    found.pod = for_pod.is_some();
    found.values.extend(for_pod);
    let annotations = unconfined_annotations(subject, |key| key.starts_with(annotation::APP_ARMOR_PREFIX));
    let noun =
        if annotations.is_empty() { "" } else { plural(annotations.len(), "annotation", "annotations") };
    let who = [found.who().as_str(), noun].into_iter().filter(|part| !part.is_empty()).join(" and ");
    let values = found.distinct_values().into_iter().map(Text::to_string).chain(annotations).collect_vec();
    let check = plural(values.len(), "forbidden AppArmor profile", "forbidden AppArmor profiles");
    let detail = format!("{who} must not set AppArmor profile type to {}", in_quotes(&values));
    (!values.is_empty()).then(|| found.fail(check, "securityContext.appArmorProfile", detail))
}

/// The containers that add a capability beyond these, and the words for that.
pub(super) fn added_capabilities(subject: &Subject, allowed: &[&str]) -> Option<(Culprits, String)> {
    let found = subject.containers(|container| {
        let added = container.security().capabilities.iter().flat_map(|capabilities| &capabilities.add);
        added.filter(|name| !allowed.contains(&name.as_str())).cloned().collect_vec()
    });
    let found = found.any()?;
    let names = in_quotes(found.distinct_values());
    let detail = format!("{} must not include {names} in securityContext.capabilities.add", found.who());
    Some((found, detail))
}

fn capabilities(subject: &Subject) -> Option<Violation> {
    let (found, detail) =
        added_capabilities(subject, &DEFAULT_CAPABILITIES).filter(|_| !subject.is_restricted_from(22))?;
    Some(found.fail("non-default capabilities", "securityContext.capabilities.add", detail))
}

fn host_namespaces(subject: &Subject) -> Option<Violation> {
    let spec = &subject.pod.spec;
    let fields = [("hostNetwork", spec.host_network), ("hostPID", spec.host_pid), ("hostIPC", spec.host_ipc)];
    let shared = fields.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| field).collect_vec();
    let path = format!("spec.{}", shared.first()?);
    Some(of_pod("host namespaces", path, shared.iter().map(|field| format!("{field}=true")).join(", ")))
}

fn host_paths(subject: &Subject) -> Option<Violation> {
    let volumes = &subject.pod.spec.volumes;
    let mounted = volumes.iter().positions(|volume| volume.host_path.is_some()).collect_vec();
    let first = mounted.first().filter(|_| !subject.is_restricted_from(0))?;
    let names = in_quotes(mounted.iter().map(|at| &volumes[*at].name));
    let detail = format!("{} {names}", plural(mounted.len(), "volume", "volumes"));
    Some(of_pod("hostPath volumes", format!("spec.volumes[{first}]"), detail))
}

fn host_ports(subject: &Subject) -> Option<Violation> {
    let found = subject.containers(|container| {
        container.ports.iter().filter(|port| port.host_port != 0).map(|port| port.host_port.to_smolstr())
    });
    let found = found.any()?;
    let ports = found.distinct_values();
    let noun = plural(ports.len(), "hostPort", "hostPorts");
    let detail = format!("{} {} {noun} {}", found.who(), found.uses(), ports.iter().join(", "));
    Some(found.fail("hostPort", "ports", detail))
}

fn handler_hosts(subject: &Subject) -> Option<Violation> {
    let found = subject.containers(|container| container.handler_hosts().cloned());
    let mut found = found.any().filter(|_| subject.minor >= 34)?;
    // This one check lists its containers by name.
    found.containers.order_by(|a, b| a.1.cmp(&b.1));
    let hosts = found.distinct_values();
    let noun = plural(hosts.len(), "probe or lifecycle host", "probe or lifecycle hosts");
    let detail = format!("{} {} {noun} {}", found.who(), found.uses(), in_quotes(hosts));
    Some(found.fail("probe or lifecycle host", "name", detail))
}

fn privileged(subject: &Subject) -> Option<Violation> {
    let found = subject.containers(|container| flag(container.security().privileged == Some(true))).any()?;
    let detail = format!("{} must not set securityContext.privileged=true", found.who());
    Some(found.fail("privileged", "securityContext.privileged", detail))
}

pub(super) fn unmasked_proc(subject: &Subject) -> Option<Violation> {
    let found = subject
        .containers(|container| container.security().proc_mount.clone().filter(|kind| kind != "Default"));
    let found = found.any().filter(|_| subject.cluster.version.has(Behaviour::ProcMount))?;
    let values = in_quotes(found.distinct_values());
    let detail = format!("{} must not set securityContext.procMount to {values}", found.who());
    Some(found.fail("procMount", "securityContext.procMount", detail))
}

fn proc_mount(subject: &Subject) -> Option<Violation> {
    unmasked_proc(subject)
        .filter(|_| !subject.is_restricted_from(35) && !subject.is_spared_by_user_namespace())
}

fn se_linux(subject: &Subject) -> Option<Violation> {
    const USER: &str = "user may not be set";
    const ROLE: &str = "role may not be set";
    let found = subject.contexts(|context| {
        let faults = context.se_linux_options.iter().flat_map(|options| {
            [
                (!is_listed(&SE_LINUX_TYPES, &options.r#type, subject.minor))
                    .then(|| format_smolstr!("\"{}\"", options.r#type)),
                (!options.user.is_empty()).then(|| Text::from(USER)),
                (!options.role.is_empty()).then(|| Text::from(ROLE)),
            ]
        });
        faults.flatten().collect_vec()
    });
    let found = found.any()?;
    let types = found.distinct_values().into_iter().filter(|value| value.starts_with('"')).collect_vec();
    let types = (!types.is_empty())
        .then(|| format!("{} {}", plural(types.len(), "type", "types"), types.iter().join(", ")));
    let others = [USER, ROLE].into_iter().filter(|fault| found.values.iter().any(|value| value == fault));
    let faults = types.into_iter().chain(others.map(String::from)).join("; ");
    let detail = format!("{} set forbidden securityContext.seLinuxOptions: {faults}", found.who());
    Some(found.fail("seLinuxOptions", "securityContext.seLinuxOptions", detail))
}

pub(super) fn unconfined_seccomp(subject: &Subject) -> Option<Violation> {
    let found = subject.contexts(|context| unconfined(context.seccomp_profile.as_ref())).any()?;
    let values = in_quotes(found.distinct_values());
    let detail = format!("{} must not set securityContext.seccompProfile.type to {values}", found.who());
    Some(found.fail("seccompProfile", "securityContext.seccompProfile", detail))
}

fn seccomp(subject: &Subject) -> Option<Violation> {
    if subject.minor >= 19 {
        return unconfined_seccomp(subject).filter(|_| !subject.is_restricted_from(19));
    }
    let annotations = unconfined_annotations(subject, annotation::is_seccomp);
    let noun = plural(annotations.len(), "annotation", "annotations");
    let detail = format!("forbidden {noun} {}", annotations.join(", "));
    (!annotations.is_empty()).then(|| of_pod("seccompProfile", "metadata.annotations".into(), detail))
}

/// The sysctls that a kubelet of this minor sets only if its configuration allows them. It takes slashes for dots.
pub fn unsafe_sysctls(spec: &PodSpec, minor: u32) -> impl Iterator<Item = &Text> {
    let names = spec.security().sysctls.iter().map(|sysctl| &sysctl.name);
    names.filter(move |name| !is_listed(&SAFE_SYSCTLS, &name.replace('/', "."), minor))
}

fn sysctls(subject: &Subject) -> Option<Violation> {
    let names = subject.pod.spec.security().sysctls.iter().map(|sysctl| &sysctl.name);
    let names = names.filter(|name| !is_listed(&SAFE_SYSCTLS, name, subject.minor)).join(", ");
    (!names.is_empty()).then(|| of_pod("forbidden sysctls", "spec.securityContext.sysctls".into(), names))
}

fn host_process(subject: &Subject) -> Option<Violation> {
    let found = subject.contexts(|context| {
        flag(context.windows_options.as_ref().is_some_and(|options| options.host_process == Some(true)))
    });
    let found = found.any()?;
    let detail = format!("{} must not set securityContext.windowsOptions.hostProcess=true", found.who());
    Some(found.fail("hostProcess", "securityContext.windowsOptions", detail))
}
