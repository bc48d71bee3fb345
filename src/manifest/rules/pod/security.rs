//! Security contexts, and what the host's namespaces and the operating system rule out.

use super::{Pod, mounts::relative_path};
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{
        At, Checker,
        rules::syntax::{DNS_LABEL, DNS_SUBDOMAIN, Format},
    },
};

const IDS: std::ops::RangeInclusive<i64> = 0..=i32::MAX as i64;
const MAX_APPARMOR_NAME: usize = 4095;
const MAX_CREDENTIAL_SPEC: usize = 64 * 1024;

const SYSCTL: Format = Format {
    code: Code::InvalidName,
    noun: "sysctl name",
    help: "write lowercase words between '.' or '/', such as net.core.somaxconn",
    longest: 253,
    shape: |text| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        text.split(['.', '/']).all(|word| {
            word.starts_with(is_plain)
                && word.ends_with(is_plain)
                && word.chars().all(|c| is_plain(c) || matches!(c, '-' | '_'))
        })
    },
};

/// Of a pod's or a container's context.
const LINUX_ONLY: [&str; 16] = [
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "fsGroup",
    "fsGroupChangePolicy",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxChangePolicy",
    "seLinuxOptions",
    "seccompProfile",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
];

pub fn pod(c: &mut Checker, pod: &Pod) {
    let (spec, context) = (pod.spec, pod.spec.get("securityContext"));
    shared(c, pod, context);
    c.in_range(context.get("fsGroup"), IDS);
    context.get("supplementalGroups").items().for_each(|group| c.in_range(group, IDS));
    c.one_of_if_set(context.get("fsGroupChangePolicy"), &["OnRootMismatch", "Always"]);
    c.one_of_if_set(context.get("supplementalGroupsPolicy"), &["Merge", "Strict"]);
    let relabelling: &[&str] = if c.version.has(Behaviour::SeLinuxMountOption) {
        &["Recursive", "MountOption"]
    } else {
        &["Recursive"]
    };
    c.one_of_if_set(context.get("seLinuxChangePolicy"), relabelling);
    sysctls(c, spec, context.get("sysctls"));
    host_namespaces(c, pod);
    host_process(c, pod);

    if spec.get("os").is_set() {
        c.required_one_of(spec.get("os").get("name"), &["linux", "windows"]);
    }
    if spec.get("os").get("name").str() == "windows" {
        let sharing = ["hostPID", "hostIPC"].map(|it| spec.get(it)).into_iter().filter(|it| it.is_true());
        for field in sharing.chain(["hostUsers", "shareProcessNamespace", "resources"].map(|it| spec.get(it)))
        {
            c.forbidden(field, "in a Windows pod");
        }
    }
}

pub fn container(c: &mut Checker, pod: &Pod, context: At) {
    shared(c, pod, context);
    let mount = context.get("procMount");
    c.one_of_if_set(mount, &["Default", "Unmasked"]);
    if mount.str() == "Unmasked" && pod.spec.get("hostUsers").bool() != Some(false) {
        c.field_error(mount, Code::ConflictingFields, "can be Unmasked only with hostUsers: false");
    }
    let escalation = context.get("allowPrivilegeEscalation");
    if escalation.bool() == Some(false) {
        if context.get("privileged").is_true() {
            c.field_error(escalation, Code::ConflictingFields, "cannot be false in a privileged container");
        }
        if context.get("capabilities").get("add").items().any(|added| added.str() == "CAP_SYS_ADMIN") {
            c.field_error(escalation, Code::ConflictingFields, "cannot be false with CAP_SYS_ADMIN");
        }
    }
}

/// What a pod's context and a container's have in common.
fn shared(c: &mut Checker, pod: &Pod, context: At) {
    if !context.is_set() {
        return;
    }
    c.in_range(context.get("runAsUser"), IDS);
    c.in_range(context.get("runAsGroup"), IDS);
    let (seccomp, apparmor) = (context.get("seccompProfile"), context.get("appArmorProfile"));
    profile(c, seccomp);
    relative_path(c, seccomp.get("localhostProfile"));
    profile(c, apparmor);
    let name = apparmor.get("localhostProfile");
    if name.text().is_some_and(|name| name.is_empty() || name.trim() != name) {
        c.field_error(name, Code::InvalidValue, "cannot be empty, or have space around it");
    }
    max_bytes(c, name, MAX_APPARMOR_NAME);
    windows_options(c, context.get("windowsOptions"));
    match pod.spec.get("os").get("name").str() {
        "linux" => c.forbidden(context.get("windowsOptions"), "in a Linux pod"),
        "windows" => LINUX_ONLY.iter().for_each(|field| c.forbidden(context.get(field), "in a Windows pod")),
        _ => {}
    }
}

fn profile(c: &mut Checker, profile: At) {
    if !profile.is_set() {
        return;
    }
    let (kind, file) = (profile.get("type"), profile.get("localhostProfile"));
    c.required_one_of(kind, &["RuntimeDefault", "Unconfined", "Localhost"]);
    if kind.str() != "Localhost" {
        c.forbidden_if_set(file, "unless type is Localhost");
    } else if !file.is_set() {
        c.required(file);
    }
}

fn max_bytes(c: &mut Checker, at: At, most: usize) {
    if at.str().len() > most {
        c.field_error(at, Code::TooLong, format!("has {} bytes, but {most} is the most", at.str().len()));
    }
}

/// A NetBIOS name, or a DNS name in either case.
fn is_windows_domain(text: &str) -> bool {
    let is_netbios = (1..=15).contains(&text.chars().count())
        && !text.starts_with('.')
        && !text.contains(['/', ':', '*', '?', '"', '<', '>', '|']);
    is_netbios
        || (text.len() < 256 && text.to_ascii_lowercase().split('.').all(|label| DNS_LABEL.matches(label)))
}

fn windows_options(c: &mut Checker, options: At) {
    c.format_if_set(options.get("gmsaCredentialSpecName"), DNS_SUBDOMAIN);
    let credentials = options.get("gmsaCredentialSpec");
    if credentials.is_set() && c.required(credentials) {
        max_bytes(c, credentials, MAX_CREDENTIAL_SPEC);
    }
    let user = options.get("runAsUserName");
    let Some(text) = user.text() else { return };
    let name = text.split_once('\\').map_or(text, |(_, name)| name);
    if name.trim_matches(['.', ' ']).is_empty()
        || text.split_once('\\').is_some_and(|(domain, _)| !is_windows_domain(domain))
        || name.len() > 104
        || name.contains(|c| "\"/\\:;|=,+*?<>@[]".contains(c))
        || text.contains(|c: char| c.is_ascii_control())
    {
        c.error(user, Code::InvalidName, format!("{text:?} is not a valid Windows user name"))
            .help("write USER or DOMAIN\\USER");
    }
}

fn sysctls(c: &mut Checker, spec: At, sysctls: At) {
    let names = sysctls.items().map(|sysctl| sysctl.get("name"));
    c.unique("sysctl", names.clone());
    for name in names {
        c.required_format(name, SYSCTL);
        let dotted = name.str().replace('/', ".");
        let namespace = match dotted.split_once('.') {
            Some(("net", _)) => "hostNetwork",
            Some(("fs", rest)) if rest.starts_with("mqueue.") => "hostIPC",
            Some((
                "kernel",
                "sem" | "msg" | "msgmax" | "msgmnb" | "msgmni" | "shm" | "shmall" | "shmmax" | "shmmni"
                | "shm_rmid_forced",
            )) => "hostIPC",
            _ => continue,
        };
        if spec.get(namespace).is_true() {
            c.error(
                name,
                Code::ConflictingFields,
                format!("sysctl {:?} cannot be set with {namespace}", name.str()),
            );
        }
    }
}

fn host_namespaces(c: &mut Checker, pod: &Pod) {
    let spec = pod.spec;
    if spec.get("shareProcessNamespace").is_true() && spec.get("hostPID").is_true() {
        c.field_error(
            spec.get("shareProcessNamespace"),
            Code::ConflictingFields,
            "cannot be true along with hostPID",
        );
    }
    if spec.get("hostUsers").bool() != Some(false) {
        return;
    }
    for field in ["hostNetwork", "hostPID", "hostIPC"].map(|it| spec.get(it)) {
        if field.is_true() {
            c.field_error(field, Code::ConflictingFields, "cannot be true with hostUsers: false");
        }
    }
    if c.version.has(Behaviour::UserNamespacesRefuseDevices) {
        pod.containers().for_each(|it| c.forbidden(it.get("volumeDevices"), "with hostUsers: false"));
    }
}

fn host_process(c: &mut Checker, pod: &Pod) {
    fn setting(holder: At) -> At {
        holder.get("securityContext").get("windowsOptions").get("hostProcess")
    }
    let shared = setting(pod.spec).bool();
    if shared != Some(true) && !pod.containers().any(|container| setting(container).is_true()) {
        return;
    }
    for of_container in pod.containers().map(setting) {
        if of_container.bool().or(shared) != Some(true) || shared == Some(false) {
            c.error(
                of_container,
                Code::ConflictingFields,
                "hostProcess must be the same for the pod and all its containers",
            );
        }
    }
    if !pod.spec.get("hostNetwork").is_true() {
        c.error(pod.spec.get("hostNetwork"), Code::ConflictingFields, "hostProcess needs hostNetwork: true");
    }
}
