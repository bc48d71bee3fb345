//! Hiding any one kind, from any command, never turns a block into a tick.

use super::*;
use crate::{
    analysis::explain::Subject,
    cluster::{Coverage, KindCoverage, UnreadReason},
    model::{Kind, Objects},
    simulation::RemovalVerdict,
};

fn without(cluster: &Cluster, hidden: Kind, gap: KindCoverage) -> Cluster {
    let (mut objects, mut coverage) = (Objects::default(), Coverage::clone(&cluster.coverage));
    for kind in Kind::ALL.iter().filter(|kind| **kind != hidden) {
        cluster.of_kind(*kind).for_each(|object| _ = objects.insert(object));
    }
    coverage.set(hidden, gap);
    Cluster::new(objects, coverage, cluster.version, cluster.now)
}

/// Each question's command and mark. For `shrink`, a node that is kept counts as a block.
fn marks(cluster: &Cluster, world: &World) -> Vec<(&'static str, Mark)> {
    let mut marks = vec![("explain", explain(cluster).1), ("check", check(cluster, &world.manifest).1)];
    // One workload's warnings would take the tick off an audit of them all.
    let gate = Gate::new(Vec::new(), ["node-loss", "zone-loss", "next-rollout-stuck"].map(Into::into).into())
        .unwrap();
    for owner in world
        .cluster
        .pods
        .iter()
        .map(|pod| world.cluster.owner_or_self(&pod.metadata))
        .collect::<BTreeSet<_>>()
    {
        let subject = cluster
            .workload(&owner)
            .map_or(Subject::Owner(owner.clone()), |known| Subject::Workload(known.clone()));
        let scope = Scope { subjects: vec![subject], ..everything() };
        marks.push(("audit", ask(AuditQuestion { scope, ..audit_question(&gate) }, cluster).1));
    }
    // Without nodes, these two end with an error before they ask.
    for node in all_nodes(cluster).into_iter().take(3) {
        marks.push(("drain", ask(drain_of(node), cluster).1));
        let (found, mark) = shrink(cluster, &[node]);
        marks.push((
            "shrink",
            if found.nodes[0].removal.verdict() == RemovalVerdict::Keep { Mark::Bad } else { mark },
        ));
    }
    marks
}

#[test]
fn a_hidden_kind_never_turns_a_block_into_a_tick() {
    holds(&["explain", "check", "audit", "drain", "shrink", "a tick"], |world, seen| {
        let whole = marks(&world.cluster, world);
        seen.extend(whole.iter().any(|(_, mark)| *mark == Mark::Good).then(|| "a tick".into()));
        let present = Kind::ALL.iter().filter(|kind| world.cluster.of_kind(**kind).next().is_some());
        let unread = |gap| KindCoverage::Only { namespaces: Vec::new(), gap };
        let gaps =
            [unread(UnreadReason::Forbidden), unread(UnreadReason::NotRead), KindCoverage::AssumedEmpty];
        // Over the seeds, each kind is hidden in each way.
        for (kind, gap) in present.zip(gaps.into_iter().cycle().skip(world.objects.len())) {
            let partial = marks(&without(&world.cluster, *kind, gap), world);
            for ((command, was), (_, now)) in
                whole.iter().zip(partial).filter(|((_, was), _)| *was == Mark::Bad)
            {
                assert_ne!(now, Mark::Good, "{command} was {was:?} with {}", kind.name());
                seen.extend((now != Mark::Bad).then(|| command.to_string()));
            }
        }
    });
}
