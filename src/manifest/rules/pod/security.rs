//! Security contexts, and what the host's namespaces and the operating system rule out.

use super::{Pod, mounts::relative_path};
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{
        At, Checker,
        rules::syntax::{DNS_SUBDOMAIN, Format},
    },
};

const IDS: std::ops::RangeInclusive<i64> = 0..=i32::MAX as i64;
const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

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
    if c.version.has(Behaviour::PodSecurityContextPolicies) {
        c.one_of_if_set(context.get("supplementalGroupsPolicy"), &["Merge", "Strict"]);
        c.one_of_if_set(context.get("seLinuxChangePolicy"), &["Recursive", "MountOption"]);
    }
    sysctls(c, spec, context.get("sysctls"));
    host_namespaces(c, pod);
    host_process(c, pod);
    annotations(c, pod);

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
    if c.version.has(Behaviour::ProcMount) {
        c.one_of_if_set(mount, &["Default", "Unmasked"]);
        if mount.str() == "Unmasked" && pod.spec.get("hostUsers").bool() != Some(false) {
            c.field_error(mount, Code::ConflictingFields, "can be Unmasked only with hostUsers: false");
        }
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
        c.forbidden(file, "unless type is Localhost");
    } else if !file.is_set() {
        c.required(file);
    }
}

fn windows_options(c: &mut Checker, options: At) {
    c.format_if_set(options.get("gmsaCredentialSpecName"), DNS_SUBDOMAIN);
    let user = options.get("runAsUserName");
    let Some(text) = user.text() else { return };
    let name = text.split_once('\\').map_or(text, |(_, name)| name);
    if name.trim_matches(['.', ' ']).is_empty()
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
    if !c.version.has(Behaviour::UserNamespaces) || spec.get("hostUsers").bool() != Some(false) {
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
    for own in pod.containers().map(setting) {
        if own.bool().or(shared) != Some(true) || shared == Some(false) {
            c.error(
                own,
                Code::ConflictingFields,
                "hostProcess must be the same for the pod and all its containers",
            );
        }
    }
    if !pod.spec.get("hostNetwork").is_true() {
        c.error(pod.spec.get("hostNetwork"), Code::ConflictingFields, "hostProcess needs hostNetwork: true");
    }
}

/// The annotations that came before the profile fields.
fn annotations(c: &mut Checker, pod: &Pod) {
    for (key, value) in pod.metadata.get("annotations").entries() {
        let also_valid = if let Some(name) = key.strip_prefix(APPARMOR_ANNOTATION) {
            if !pod.containers().any(|container| container.get("name").str() == name) {
                c.key_error(value, Code::InvalidAnnotation, format!("the pod has no container {name:?}"));
            }
            ""
        } else if key == "seccomp.security.alpha.kubernetes.io/pod"
            || key.starts_with("container.seccomp.security.alpha.kubernetes.io/")
        {
            "docker/default"
        } else {
            continue;
        };
        let text = value.str();
        if !["runtime/default", "unconfined", also_valid].contains(&text) && !text.starts_with("localhost/") {
            c.error(value, Code::InvalidAnnotation, format!("{text:?} is not a profile"))
                .help("use runtime/default, unconfined or localhost/NAME");
        }
    }
}
