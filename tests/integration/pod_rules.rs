//! The server's own rules for pods and workloads: near twins, of which it accepts some.

use crate::support::*;

/// A name, the code of the error or none, and fields as the inside of a YAML flow mapping.
type Table = &'static [(&'static str, &'static str, &'static str)];

const CONTAINER: &str = "name: app, image: app";

#[rustfmt::skip]
const CONTAINERS: Table = &[
    ("one port twice", "", "ports: [{containerPort: 80}, {containerPort: 80, hostPort: 0}]"),
    ("one host port twice", "duplicate-value", "ports: [{containerPort: 80, hostPort: 80}, {containerPort: 81, hostPort: 80}]"),
    ("port too high", "invalid-port", "ports: [{containerPort: 65536}]"),
    ("named probe port", "", "readinessProbe: {httpGet: {port: http}, successThreshold: 2}"),
    ("quoted probe port", "invalid-port", "readinessProbe: {httpGet: {port: '80'}}"),
    ("liveness twice over", "out-of-range", "livenessProbe: {grpc: {port: 80}, successThreshold: 2}"),
    ("probe without action", "missing-field", "startupProbe: {periodSeconds: 1}"),
    ("sleep for all the grace", "", "lifecycle: {preStop: {sleep: {seconds: 30}}}"),
    ("sleep past the grace", "out-of-range", "lifecycle: {preStop: {sleep: {seconds: 31}}}"),
    ("odd variable", "", "env: [{name: '1 a', value: '', valueFrom: {fieldRef: {fieldPath: \"metadata.labels['a']\"}}}]"),
    ("equals in a variable", "invalid-name", "env: [{name: a=b}]"),
    ("all labels in a variable", "unsupported-value", "env: [{name: a, valueFrom: {fieldRef: {fieldPath: metadata.labels}}}]"),
    ("cpu in mebibytes", "unsupported-value", "env: [{name: a, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1Mi}}}]"),
    ("mount without volume", "unknown-volume", "volumeMounts: [{name: data, mountPath: /d}]"),
    ("request at its limit", "", "resources: {requests: {cpu: 1000m}, limits: {cpu: 1, x.io/gpu: 1}}"),
    ("request above its limit", "request-and-limit", "resources: {requests: {cpu: 1001m}, limits: {cpu: 1}}"),
    ("gpu without limit", "request-and-limit", "resources: {requests: {x.io/gpu: 1}}"),
    ("half a gpu", "invalid-resource", "resources: {limits: {x.io/gpu: 0.5}}"),
    ("whole pages", "", "resources: {limits: {cpu: 1, hugepages-2Mi: 4Mi}}"),
    ("part of a page", "invalid-resource", "resources: {limits: {cpu: 1, hugepages-2Mi: 3Mi}}"),
    ("claim of nothing", "unknown-claim", "resources: {claims: [{name: gpu}]}"),
    ("short capability", "", "securityContext: {allowPrivilegeEscalation: false, capabilities: {add: [SYS_ADMIN]}}"),
    ("long capability", "conflicting-fields", "securityContext: {allowPrivilegeEscalation: false, capabilities: {add: [CAP_SYS_ADMIN]}}"),
    ("unmasked proc", "conflicting-fields", "securityContext: {procMount: Unmasked}"),
    ("profile without file", "missing-field", "securityContext: {seccompProfile: {type: Localhost}}"),
    ("default profile", "", "securityContext: {seccompProfile: {type: RuntimeDefault}}"),
    ("default profile with an empty file", "forbidden-field", "securityContext: {seccompProfile: {type: RuntimeDefault, localhostProfile: ''}}"),
    ("Windows account", "", r"securityContext: {windowsOptions: {runAsUserName: 'NT AUTHORITY\SYSTEM', gmsaCredentialSpec: a}}"),
    ("Windows account in no domain", "invalid-name", r"securityContext: {windowsOptions: {runAsUserName: '.\admin'}}"),
    ("empty credentials", "missing-field", "securityContext: {windowsOptions: {gmsaCredentialSpec: ''}}"),
];

#[rustfmt::skip]
const SPECS: Table = &[
    ("sidecar with probe", "", "initContainers: [{name: i, image: i, restartPolicy: Always, startupProbe: {grpc: {port: 1}}}]"),
    ("init with probe", "forbidden-field", "initContainers: [{name: i, image: i, startupProbe: {grpc: {port: 1}}}]"),
    ("init of the same name", "duplicate-value", "initContainers: [{name: app, image: i}]"),
    ("volume without source", "", "volumes: [{name: v}]"),
    ("two sources", "conflicting-fields", "volumes: [{name: v, emptyDir: {}, hostPath: {path: /a}}]"),
    ("decimal mode", "out-of-range", "volumes: [{name: v, secret: {secretName: s, defaultMode: 644}}]"),
    ("file above the volume", "invalid-path", "volumes: [{name: v, configMap: {name: c, items: [{key: k, path: ../k}]}}]"),
    ("brief token", "out-of-range", "volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t, expirationSeconds: 599}}]}}]"),
    ("tolerate all", "", "tolerations: [{operator: Exists}]"),
    ("toleration without key", "conflicting-fields", "tolerations: [{effect: NoSchedule}]"),
    ("no node terms", "missing-field", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: []}}}"),
    ("no topology key", "missing-field", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {}}]}}"),
    ("hard spread", "", "topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule, minDomains: 2}]"),
    ("soft spread", "forbidden-field", "topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, whenUnsatisfiable: ScheduleAnyway, minDomains: 2}]"),
    ("own resolver", "", "dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.1], searches: [_a.b_c.d., .]}"),
    ("no resolver", "missing-field", "dnsPolicy: None"),
    ("sysctl", "", "securityContext: {sysctls: [{name: net/core/somaxconn, value: '1'}]}"),
    ("host's sysctl", "conflicting-fields", "hostNetwork: true, securityContext: {sysctls: [{name: net.core.somaxconn, value: '1'}]}"),
    ("Linux user on Windows", "forbidden-field", "os: {name: windows}, securityContext: {runAsUser: 1}"),
    ("host process off the host", "conflicting-fields", "securityContext: {windowsOptions: {hostProcess: true}}"),
    ("room for init", "", "resources: {requests: {cpu: 2}}, initContainers: [{name: i, image: i, resources: {requests: {cpu: 2}}}]"),
    ("no room for init", "request-and-limit", "resources: {requests: {cpu: 1}}, initContainers: [{name: i, image: i, resources: {requests: {cpu: 2}}}]"),
    ("lone limit within the pod's request", "", "resources: {requests: {cpu: 2}}, initContainers: [{name: i, image: i, resources: {limits: {cpu: 2}}}]"),
    ("lone limit above the pod's request", "request-and-limit", "resources: {requests: {cpu: 1}}, initContainers: [{name: i, image: i, resources: {limits: {cpu: 2}}}]"),
    ("lone limit above the pod's limit", "request-and-limit", "resources: {limits: {cpu: 1}}, initContainers: [{name: i, image: i, resources: {limits: {cpu: 2}}}]"),
    ("init limit above the pod's, with a request", "", "resources: {limits: {cpu: 1}}, initContainers: [{name: i, image: i, resources: {requests: {cpu: 1}, limits: {cpu: 2}}}]"),
    ("pod's huge pages beside a container's cpu", "", "resources: {limits: {hugepages-2Mi: 4Mi}}, initContainers: [{name: i, image: i, resources: {requests: {cpu: 1}}}]"),
    ("pod's huge pages alone", "invalid-resource", "resources: {limits: {hugepages-2Mi: 4Mi}}"),
    ("more huge pages than the pod's", "request-and-limit", "resources: {limits: {cpu: 1, hugepages-2Mi: 2Mi}}, initContainers: [{name: i, image: i, resources: {limits: {cpu: 1, hugepages-2Mi: 4Mi}}}]"),
    ("pod's empty claims", "forbidden-field", "resources: {claims: []}"),
    ("claim by two requests", "", "resourceClaims: [{name: g, resourceClaimName: g}], initContainers: [{name: i, image: i, resources: {claims: [{name: g, request: a}, {name: g, request: b}]}}]"),
    ("claim whole and by request", "duplicate-value", "resourceClaims: [{name: g, resourceClaimName: g}], initContainers: [{name: i, image: i, resources: {claims: [{name: g, request: a}, {name: g}]}}]"),
    ("sleep in a negative grace", "", "terminationGracePeriodSeconds: -1, initContainers: [{name: i, image: i, restartPolicy: Always, lifecycle: {preStop: {sleep: {seconds: 1}}}}]"),
    ("long sleep in a negative grace", "out-of-range", "terminationGracePeriodSeconds: -1, initContainers: [{name: i, image: i, restartPolicy: Always, lifecycle: {preStop: {sleep: {seconds: 2}}}}]"),
    ("loose resolver", "", "dnsConfig: {nameservers: [010.0.0.1]}"),
    ("relabelling", "", "securityContext: {seLinuxChangePolicy: Recursive}"),
    ("relabelling by mount", "unsupported-value", "securityContext: {seLinuxChangePolicy: MountOption}"),
    ("claim beside an ephemeral one", "", "volumes: [{name: e, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}}}, {name: v, persistentVolumeClaim: {claimName: e}}]"),
    ("claim of an ephemeral volume", "invalid-reference", "volumes: [{name: e, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}}}, {name: v, persistentVolumeClaim: {claimName: example-e}}]"),
    ("iSCSI", "", "volumes: [{name: v, iscsi: {targetPortal: a, lun: 0, iqn: 'iqn.2001-04.com.example:a', initiatorName: eui.0123456789abcdef}}]"),
    ("iSCSI name without a date", "invalid-value", "volumes: [{name: v, iscsi: {targetPortal: a, lun: 0, iqn: 'iqn.example:a'}}]"),
    ("iSCSI initiator on a long portal", "too-long", "volumes: [{name: v, iscsi: {targetPortal: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, lun: 0, iqn: 'iqn.2001-04.com.example:a', initiatorName: eui.0123456789abcdef}}]"),
    ("flex option", "", "volumes: [{name: v, flexVolume: {driver: d, options: {x.io/a: b}}}]"),
    ("reserved flex option", "invalid-key", "volumes: [{name: v, flexVolume: {driver: d, options: {k8s.io/a: b}}}]"),
    ("dataset", "", "volumes: [{name: v, flocker: {datasetName: a}}]"),
    ("dataset with a slash", "invalid-name", "volumes: [{name: v, flocker: {datasetName: a/b}}]"),
    ("registry", "", "volumes: [{name: v, quobyte: {volume: v, registry: 'a:1,b:1'}}]"),
    ("registry without a port", "invalid-value", "volumes: [{name: v, quobyte: {volume: v, registry: a}}]"),
    ("disk with a secret", "", "volumes: [{name: v, cinder: {volumeID: a, secretRef: {name: s}}}]"),
    ("disk with a nameless secret", "missing-field", "volumes: [{name: v, cinder: {volumeID: a, secretRef: {}}}]"),
];

const APPARMOR: &str = "container.apparmor.security.beta.kubernetes.io/app";
const SECCOMP: &str = "container.seccomp.security.alpha.kubernetes.io/app";
const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";
const TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/tolerations";
const MIRROR: &str = "kubernetes.io/config.mirror";

/// An annotation's key and value, fields of the container and of the spec, and the codes for a Pod and for a template.
#[rustfmt::skip]
const ANNOTATIONS: &[(&str, &str, &str, &str, [&str; 2])] = &[
    (APPARMOR, "localhost/a", "securityContext: {appArmorProfile: {type: Localhost, localhostProfile: a}}", "", ["", ""]),
    (APPARMOR, "localhost/b", "securityContext: {appArmorProfile: {type: Localhost, localhostProfile: a}}", "", ["conflicting-fields"; 2]),
    (APPARMOR, "unconfined", "securityContext: {appArmorProfile: {type: RuntimeDefault}}", "", ["conflicting-fields"; 2]),
    (APPARMOR, "unconfined", "", "securityContext: {appArmorProfile: {type: RuntimeDefault}}", ["", "conflicting-fields"]),
    (SECCOMP, "docker/default", "securityContext: {seccompProfile: {type: RuntimeDefault}}", "", ["", ""]),
    (SECCOMP, "unconfined", "securityContext: {seccompProfile: {type: RuntimeDefault}}", "", ["conflicting-fields"; 2]),
    (SECCOMP, "unconfined", "", "securityContext: {seccompProfile: {type: RuntimeDefault}}", ["", ""]),
    (POD_SECCOMP, "unconfined", "", "securityContext: {seccompProfile: {type: RuntimeDefault}}", ["conflicting-fields"; 2]),
    (POD_SECCOMP, "localhost/../a", "", "", ["invalid-annotation"; 2]),
    (TOLERATIONS, r#"[{"key": "a", "operator": "Exists"}]"#, "", "", ["", ""]),
    (TOLERATIONS, r#"[{"key": "a", "operator": "Exists", "value": "b"}]"#, "", "", ["invalid-annotation"; 2]),
    (TOLERATIONS, "a=b", "", "", ["invalid-annotation"; 2]),
    (MIRROR, "a", "", "nodeName: a", ["", ""]),
    (MIRROR, "a", "", "", ["invalid-annotation"; 2]),
];

/// Each name starts with the kind.
#[rustfmt::skip]
const WORKLOADS: Table = &[
    ("Deployment surging", "", "strategy: {rollingUpdate: {maxSurge: 200%, maxUnavailable: 0}}"),
    ("Deployment frozen", "conflicting-fields", "strategy: {rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}}"),
    ("Deployment recreated", "forbidden-field", "strategy: {type: Recreate, rollingUpdate: {}}"),
    ("Deployment never in time", "out-of-range", "minReadySeconds: 600"),
    ("DaemonSet surging", "", "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"),
    ("DaemonSet surging by default", "conflicting-fields", "updateStrategy: {rollingUpdate: {maxSurge: 1}}"),
    ("StatefulSet without service", "", "podManagementPolicy: Parallel"),
    ("StatefulSet with dotted service", "invalid-name", "serviceName: a.b"),
    ("ReplicaSet below zero", "out-of-range", "replicas: -1"),
    ("Job indexed once", "", "completionMode: Indexed"),
    ("Job indexed without end", "missing-field", "completionMode: Indexed, parallelism: 2"),
    ("Job of many indexes", "", "completionMode: Indexed, completions: 100001, backoffLimitPerIndex: 1, maxFailedIndexes: 10000"),
    ("Job of many failed indexes", "out-of-range", "completionMode: Indexed, completions: 100001, backoffLimitPerIndex: 1, maxFailedIndexes: 10001"),
    ("Job of another controller", "", "managedBy: example.com/a"),
    ("Job of an oddly named controller", "invalid-name", "managedBy: 'example.com/a?'"),
    ("Job with selector", "invalid-selector", "selector: {matchLabels: {app: a}}"),
    ("Job with manual selector", "", "manualSelector: true, selector: {matchLabels: {app: a}}"),
    ("Job selecting others", "selector-mismatch", "manualSelector: true, selector: {matchLabels: {app: b}}"),
    ("Job with falling codes", "invalid-value", "podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [2, 1]}}]}"),
    ("CronJob with names", "", "schedule: '5/10 * ? jan-MAR Mon,fri', timeZone: US/Eastern"),
    ("CronJob by interval", "", "schedule: '@every 1h30m'"),
    ("CronJob by days", "invalid-schedule", "schedule: '@every 1d'"),
    ("CronJob on day seven", "invalid-schedule", "schedule: '0 0 * * 7'"),
    ("CronJob nowhere", "invalid-schedule", "schedule: '@daily', timeZone: Europe/Berln"),
];

fn workload(kind: &str, fields: &str, container: &str) -> String {
    let template = |restart| {
        let spec = format!("restartPolicy: {restart}, containers: [{{{container}}}]");
        format!("template: {{metadata: {{labels: {{app: a}}}}, spec: {{{spec}}}}}")
    };
    let (group, rest) = match kind {
        "Job" => ("batch", template("Never")),
        "CronJob" => ("batch", format!("jobTemplate: {{spec: {{{}}}}}", template("Never"))),
        _ => ("apps", format!("selector: {{matchLabels: {{app: a}}}}, {}", template("Always"))),
    };
    format!("{{apiVersion: {group}/v1, kind: {kind}, spec: {{{fields}, {rest}}}}}")
}

fn cases() -> Vec<Verdict> {
    let pod = |spec: String| format!("{{apiVersion: v1, kind: Pod, spec: {{{spec}}}}}");
    let spaced = workload("Deployment", "replicas: 1", "name: app, image: 'app '");
    let mut cases = vec![Verdict::new("space after an image", "invalid-image", &spaced).stored_anyway()];
    for (name, code, fields) in CONTAINERS {
        cases.push(Verdict::new(name, code, &pod(format!("containers: [{{{CONTAINER}, {fields}}}]"))));
    }
    for (name, code, fields) in SPECS {
        cases.push(Verdict::new(name, code, &pod(format!("containers: [{{{CONTAINER}}}], {fields}"))));
    }
    let template = |body: &str| format!("{{apiVersion: v1, kind: PodTemplate, template: {{{body}}}}}");
    for (key, value, container, spec, [in_pod, in_template]) in ANNOTATIONS {
        let body = format!(
            "metadata: {{annotations: {{{key}: '{value}'}}}}, spec: {{containers: [{{{CONTAINER}, {container}}}], {spec}}}"
        );
        cases.push(Verdict::new(&body, in_pod, &format!("{{apiVersion: v1, kind: Pod, {body}}}")));
        cases.push(Verdict::new(&format!("template of {body}"), in_template, &template(&body)));
    }
    // These Pods pass or fail by defaults that a template does not get.
    let as_template = |name: &str, code| {
        let (.., fields) = SPECS.iter().find(|(case, ..)| *case == name).unwrap();
        let body = format!("spec: {{containers: [{{{CONTAINER}}}], {fields}}}");
        Verdict::new(&format!("template: {name}"), code, &template(&body))
    };
    cases.extend([
        as_template("sleep in a negative grace", "out-of-range"),
        as_template("pod's huge pages beside a container's cpu", "invalid-resource"),
        as_template("lone limit above the pod's request", "request-and-limit").stored_anyway(),
    ]);
    for (name, code, fields) in WORKLOADS {
        cases.push(Verdict::new(name, code, &workload(name.split(' ').next().unwrap(), fields, CONTAINER)));
    }
    cases
}

#[test]
fn each_mistake_gets_its_code() {
    assert_offline_verdicts(&Sandbox::offline(), "--kubernetes-version 1.34", &cases());
}

#[test]
fn only_one_release_takes_any_restart_policy() {
    let init = "initContainers: [{name: i, image: i, restartPolicy: always}]";
    let pod = format!("{{apiVersion: v1, kind: Pod, spec: {{containers: [{{{CONTAINER}}}], {init}}}}}");
    for (version, code) in [("1.33", "unsupported-value"), ("1.34", ""), ("1.35", "unsupported-value")] {
        let flags = format!("--kubernetes-version {version}");
        assert_offline_verdicts(&Sandbox::offline(), &flags, &[Verdict::new(version, code, &pod)]);
    }
}

#[test]
fn the_server_agrees() {
    let Some(lab) = Lab::start() else { return };
    assert_server_verdicts(&lab, &cases());
}
