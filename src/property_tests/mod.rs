//! What holds for every command on any cluster. `PROPERTY_SEEDS` chooses other seeds.

mod agreement;
mod fixes;
mod hidden_kinds;
mod serving;
mod shortcuts;

use std::{collections::BTreeSet, ops::Range, panic};

use serde_json::Value;

use crate::{
    analysis::{
        Question,
        audit::{Audit, AuditQuestion},
        check::{CheckAnswer, CheckContext, CheckQuestion},
        drain::{Disruption, DrainFlags, Pace, Plan},
        dry_runs::DryRuns,
        explain::{ExplainQuestion, Explanation, Scope},
        objects::Basis,
        shrink::{ShrinkQuestion, Shrinking},
    },
    cluster::{Cluster, NodeId},
    findings::{Conclusion, Gate, Mark},
    generator::{self, Generator, Unplaced, Variety},
    manifest::File,
    testing,
};

const DEFAULT_SEEDS: Range<u64> = 0..12;
const MAX_FURTHER_SEEDS: u64 = 300;

struct World {
    seed: u64,
    cluster: Cluster,
    /// A workload to check against it, as JSON. It may be one that the cluster has.
    manifest: String,
    /// All that was generated, for a failing test to print.
    objects: Vec<Value>,
}

impl World {
    fn of(seed: u64) -> Self {
        let mut generator = Generator::new(seed, Variety::Full);
        let drawn = generator.cluster(Unplaced::StaysPending);
        let manifest = match drawn.workloads.get(generator.dice.below(drawn.workloads.len() + 2)) {
            Some(existing) => generator.next_revision(&existing.workload),
            None => generator::workload(
                "Deployment",
                "new",
                1 + generator.dice.below(5),
                generator.pod_spec("new"),
            ),
        };
        let objects = drawn.settled();
        Self { seed, cluster: testing::cluster_of(&objects), manifest: manifest.to_string(), objects }
    }
}

/// The cases that a property has met. One that never met them has shown nothing.
type Seen = BTreeSet<String>;

/// Tries one seed after another, and goes on until each of `cases` has occurred.
fn holds(cases: &[&str], property: impl Fn(&World, &mut Seen)) {
    let seeds = generator::seeds("PROPERTY_SEEDS", DEFAULT_SEEDS);
    let (mut seen, mut failed) = (Seen::new(), Vec::new());
    for seed in seeds.start..seeds.end + MAX_FURTHER_SEEDS {
        if seed >= seeds.end && cases.iter().all(|case| seen.contains(*case)) {
            break;
        }
        let world = World::of(seed);
        if panic::catch_unwind(panic::AssertUnwindSafe(|| property(&world, &mut seen))).is_err() {
            eprintln!("That was seed {seed}: {}\nwith {}", serde_json::json!(world.objects), world.manifest);
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "it fails for the seeds {failed:?}");
    assert!(cases.iter().all(|case| seen.contains(*case)), "wanted {cases:?}, but saw {seen:?}");
}

fn ask<Q: Question>(mut question: Q, cluster: &Cluster) -> (Q::Answer, Mark) {
    let mut cluster = cluster.clone();
    let answer = question.ask(&mut cluster, &DryRuns::default());
    let mark = Conclusion::of(question.findings(&cluster, &answer), &Gate::default()).mark;
    (answer, mark)
}

fn everything() -> Scope {
    Scope { namespace: None, selector: None, subjects: Vec::new() }
}

fn all_nodes(cluster: &Cluster) -> Vec<NodeId> {
    cluster.all_nodes().iter().collect()
}

fn plan(nodes: &[NodeId], event: Disruption, pace: Pace) -> Plan {
    let flags = DrainFlags { ignore_daemonsets: true, ..DrainFlags::default() };
    Plan { nodes: nodes.to_vec(), event, pace, flags, ..Plan::default() }
}

fn drain_of(node: NodeId) -> Plan {
    plan(&[node], Disruption::Drain, Pace::AtOnce)
}

fn explain(cluster: &Cluster) -> (Explanation, Mark) {
    ask(ExplainQuestion { scope: everything(), node: None }, cluster)
}

fn audit_question(gate: &Gate) -> AuditQuestion<'_> {
    AuditQuestion { scope: everything(), baseline: BTreeSet::new(), gate }
}

fn audit(cluster: &Cluster) -> (Audit, Mark) {
    ask(audit_question(&Gate::default()), cluster)
}

fn shrink(cluster: &Cluster, nodes: &[NodeId]) -> (Shrinking, Mark) {
    ask(ShrinkQuestion { nodes: nodes.to_vec(), arguments: Vec::new() }, cluster)
}

fn check(cluster: &Cluster, manifest: &str) -> (CheckAnswer, Mark) {
    let context = CheckContext {
        definitions: &Default::default(),
        deploy: &Default::default(),
        namespace: &"default".into(),
        namespaces_to_come: &BTreeSet::new(),
        version: cluster.version,
        replicas: None,

        basis: Basis::Cluster,
        compares_with_stored: true,
        gate: &Gate::default(),
    };
    ask(CheckQuestion::new(context, &mut [File::read("app.json".into(), manifest.into())]), cluster)
}
