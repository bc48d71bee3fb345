//! Valid and invalid near-twins of every kind that makes no pods, one table for each family.
//!
//! In a table, a line that starts with `>` is an object with a gap, `@`. Each line after it is a case:
//! its name, the code of its error if it has one, and what fills the gap.

use crate::support::Verdict;

const TABLES: [&str; 7] = [
    include_str!("service.txt"),
    include_str!("network.txt"),
    include_str!("storage.txt"),
    include_str!("policy.txt"),
    include_str!("config.txt"),
    include_str!("extension.txt"),
    include_str!("system.txt"),
];

/// Cases with their verdicts in 1.34.
pub fn cases() -> Vec<Verdict> {
    TABLES.into_iter().flat_map(parse).collect()
}

/// Cases for the newest version, which an older one judges alike once its gates are open. That one serves mutating
/// policies in a beta `policy_version`.
pub fn gated_cases(policy_version: &str) -> Vec<Verdict> {
    parse(include_str!("gated.txt").replace("VERSION", policy_version).leak())
}

/// Cases that are valid on one side of a minor version, and get their code on the other.
pub fn versioned_cases(minor: u32) -> Vec<Verdict> {
    let service = |name: &str, spec: &str| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{ports: [{{port: 80}}], {spec}}}}}"
        )
    };
    let autoscaler = |target: &str, spec: &str| {
        format!(
            "{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {{maxReplicas: 2, scaleTargetRef: {{kind: Deployment, name: a, {target}}}, {spec}}}}}"
        )
    };
    let to_zero = "minReplicas: 0, metrics: [{type: External, external: {metric: {name: a}, target: {type: Value, value: 1}}}]";
    [
        ("name starts with a digit", minor < 36, "invalid-name", service("1a", "")),
        ("leading zeros", minor >= 36, "invalid-address", service("a", "externalIPs: [010.0.0.1]")),
        (
            "host bits",
            minor >= 36,
            "invalid-address",
            service("a", "type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.1/8]"),
        ),
        (
            "same node",
            (31..34).contains(&minor),
            "unsupported-value",
            service("a", "trafficDistribution: PreferSameNode"),
        ),
        ("target without a group", minor >= 34, "invalid-reference", autoscaler("", "")),
        ("scale to zero", minor < 37, "out-of-range", autoscaler("apiVersion: apps/v1", to_zero)),
    ]
    .into_iter()
    .map(|(name, fails, code, yaml)| Verdict::new(name, if fails { code } else { "" }, &yaml))
    .collect()
}

fn parse(table: &'static str) -> Vec<Verdict> {
    let (mut cases, mut object) = (Vec::new(), "");
    for line in table.lines().filter(|line| !line.is_empty()) {
        if let Some(template) = line.strip_prefix('>') {
            object = template;
        } else {
            let columns: Vec<_> = line.split('|').map(str::trim).collect();
            let [name, code, filling] = columns[..] else { panic!("expected three columns: {line}") };
            cases.push(Verdict::new(name, code, &object.replace('@', filling)));
        }
    }
    cases
}
