//! Properties of random cohorts, and tables for the rules that only a cohort shows.

use std::collections::BTreeMap;

use proptest::{collection::vec, option, prelude::*};
use serde_json::{Value, json};

use super::*;
use crate::{
    cluster::Cluster,
    simulation::{AppliedWorkload, Simulation},
    testing,
};

const FLAVORS: [&str; 2] = ["a", "b"];

/// Its nominal quota, borrowing limit and lending limit.
type Quota = (u8, Option<u8>, Option<u8>);

fn queue(name: &str, quotas: &[Quota], spec: Value) -> [Value; 2] {
    let flavors = quotas.iter().zip(FLAVORS).map(|((nominal, borrows, lends), flavor)| {
        let lends = lends.map(|limit| limit.min(*nominal));
        json!({"name": flavor, "resources": [{"name": "cpu", "nominalQuota": nominal, "borrowingLimit": borrows, "lendingLimit": lends}]})
    });
    let group = json!({"coveredResources": ["cpu"], "flavors": Value::from_iter(flavors)});
    let mut whole = json!({"namespaceSelector": {}, "resourceGroups": [group]});
    json_patch::merge(&mut whole, &spec);
    [
        json!({"kind": "ClusterQueue", "metadata": {"name": name}, "spec": whole}),
        json!({"kind": "LocalQueue", "metadata": {"name": name}, "spec": {"clusterQueue": name}}),
    ]
}

fn cluster(queues: impl IntoIterator<Item = Value>) -> Cluster {
    let flavors = FLAVORS.map(|name| json!({"kind": "ResourceFlavor", "metadata": {"name": name}}));
    let classes = (0..3).map(|value| json!({"kind": "WorkloadPriorityClass", "metadata": {"name": format!("p{value}")}, "value": value}));
    testing::cluster_of(&queues.into_iter().chain(flavors).chain(classes).collect::<Vec<_>>())
}

/// Submits a Job whose pods ask for 1 cpu each.
fn submit(
    simulation: &mut Simulation,
    name: &str,
    queue: &str,
    (pods, least): (u8, Option<u8>),
    priority: u8,
) -> Decision {
    let labels =
        json!({"kueue.x-k8s.io/queue-name": queue, "kueue.x-k8s.io/priority-class": format!("p{priority}")});
    let job = testing::object(&json!({
        "kind": "Job",
        "metadata": {"name": name, "labels": labels, "annotations": {"kueue.x-k8s.io/job-min-parallelism": least.map(|own| own.to_string())}},
        "spec": {"parallelism": pods, "template": {"spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]}}},
    }));
    let applied = AppliedWorkload::unchanged(&simulation.cluster, &job).unwrap();
    simulation.apply(&applied);
    Decision::clone(simulation.queue_decision(&applied.name()).unwrap())
}

/// The cpu that each queue holds of a flavor, added up from the stored Workloads.
fn usage(cluster: &Cluster, flavor: &str) -> BTreeMap<Text, i64> {
    let mut used = BTreeMap::new();
    for admission in cluster.kueue_workloads.iter().filter_map(|workload| workload.reservation()) {
        let set = &admission.pod_set_assignments[0];
        if set.flavors.get("cpu").unwrap() == flavor {
            *used.entry(admission.cluster_queue.clone()).or_default() += set.count.unwrap() as i64;
        }
    }
    used
}

fn any_queue() -> impl Strategy<Value = (Vec<Quota>, Value)> {
    let policy = || prop::sample::select(&["Never", "LowerPriority", "Any"][..]);
    let quota = (0..8u8, option::of(0..6u8), option::of(0..6u8));
    let settings = (prop::sample::select(&["left", "right"][..]), policy(), policy(), any::<[bool; 4]>());
    let spec = settings.prop_map(|(cohort, within, reclaim, [is_strict, borrows, looks_on, stops])| {
        json!({
            "cohortName": cohort,
            "queueingStrategy": if is_strict { "StrictFIFO" } else { "BestEffortFIFO" },
            "preemption": {
                "withinClusterQueue": if within == "Any" { "LowerOrNewerEqualPriority" } else { within },
                "reclaimWithinCohort": reclaim,
                "borrowWithinCohort": {"policy": if borrows { "LowerPriority" } else { "Never" }},
            },
            "flavorFungibility": {
                "whenCanBorrow": looks_on.then_some("TryNextFlavor"),
                "whenCanPreempt": stops.then_some("MayStopSearch"),
            },
        })
    });
    (vec(quota, 2), spec)
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn no_admission_passes_a_limit_and_what_is_never_admitted_fits_no_empty_cohort(
        queues in vec(any_queue(), 4),
        left_limit in 0..6u8,
        jobs in vec((0..4usize, (1..14u8, option::weighted(0.2, 1..4u8)), 0..3u8), 24),
    ) {
        let limited = json!([{"coveredResources": ["cpu"], "flavors": FLAVORS.map(|name| {
            json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": 0, "borrowingLimit": left_limit}]})
        })}]);
        let cohorts = [("left", limited), ("right", json!([]))].map(|(name, groups)| {
            json!({"kind": "Cohort", "metadata": {"name": name}, "spec": {"parentName": "all", "resourceGroups": groups}})
        });
        let written = queues.iter().enumerate().flat_map(|(at, (quotas, spec))| queue(&format!("q{at}"), quotas, spec.clone()));
        let empty = cluster(written.chain(cohorts));
        let mut simulation = Simulation::new(&empty);
        for (turn, (at, size, priority)) in jobs.into_iter().enumerate() {
            let (name, queue) = (format!("job-{turn}"), format!("q{at}"));
            let verdict = submit(&mut simulation, &name, &queue, size, priority).verdict;
            let alone = submit(&mut Simulation::new(&empty), &name, &queue, size, priority).verdict;
            prop_assert_eq!(alone, if verdict == QueueVerdict::Never { verdict } else { QueueVerdict::Admitted });

            for (index, flavor) in FLAVORS.into_iter().enumerate() {
                let used = usage(&simulation.cluster, flavor);
                // What the queues of each cohort take from it, less what they lend to it.
                let (mut left, mut all) = (0, 0);
                for (at, (quotas, spec)) in queues.iter().enumerate() {
                    let (nominal, borrows, lends) = quotas[index];
                    let above = used.get(format!("q{at}").as_str()).copied().unwrap_or(0) - i64::from(nominal);
                    prop_assert!(borrows.is_none_or(|limit| above <= limit.into()));
                    let taken = above.max(-i64::from(lends.unwrap_or(nominal)));
                    all += taken;
                    left += if spec["cohortName"] == "left" { taken } else { 0 };
                }
                prop_assert!(all <= 0 && left <= left_limit.into(), "{used:?}");
            }
        }
    }
}

#[test]
fn queues_of_one_cohort_borrow_reclaim_and_wait_their_turn() {
    const PLAIN: Quota = (4, None, None);
    let reclaims = json!({"preemption": {"reclaimWithinCohort": "Any"}});
    let strict = json!({"queueingStrategy": "StrictFIFO"});
    let looks_on = json!({"flavorFungibility": {"whenCanBorrow": "TryNextFlavor"}});
    // The quotas and settings of queue x, the Jobs by queue and size, and the answer for the last.
    type Case = (&'static str, &'static [Quota], Value, &'static [(&'static str, u8)], &'static str);
    let cases: [Case; 8] = [
        ("borrows", &[PLAIN], json!({}), &[("x", 8)], "Admitted a"),
        ("borrowing limit", &[(4, Some(1), None)], json!({}), &[("x", 6)], "Never over-maximum"),
        ("lending limit", &[(4, None, Some(1))], json!({}), &[("y", 6)], "Never over-maximum"),
        ("lent out", &[PLAIN], json!({}), &[("y", 8), ("x", 1)], "Waits quota-in-use"),
        ("reclaims", &[PLAIN], reclaims, &[("y", 4), ("y", 4), ("x", 1)], "Preempts a"),
        ("own quota first", &[(1, None, None), PLAIN], looks_on, &[("x", 2)], "Admitted b"),
        ("strict line", &[PLAIN], strict.clone(), &[("x", 9), ("x", 1)], "Waits behind-head"),
        ("set aside", &[PLAIN], strict, &[("y", 5), ("x", 4), ("y", 1)], "Waits kept-for-head"),
    ];
    for (name, quotas, mut spec, jobs, expected) in cases {
        spec["cohortName"] = "all".into();
        let queues = [queue("x", quotas, spec), queue("y", &[PLAIN], json!({"cohortName": "all"}))];
        let mut simulation = Simulation::new(&cluster(queues.into_iter().flatten()));
        let decisions = jobs
            .iter()
            .enumerate()
            .map(|(at, (queue, pods))| submit(&mut simulation, &format!("j{at}"), queue, (*pods, None), 0));
        let last = decisions.collect::<Vec<_>>().pop().unwrap();
        let flavor = last.admission.as_ref().and_then(|own| own.flavors().next()).map(Text::as_str);
        let detail = flavor.or(last.causes.first().map(Cause::code)).unwrap();
        assert_eq!(format!("{:?} {detail}", last.verdict), expected, "{name}");
    }
}

#[test]
fn a_job_that_allows_it_is_cut_to_the_quota() {
    let mut simulation = Simulation::new(&cluster(queue("x", &[(5, None, None)], json!({}))));
    assert_eq!(submit(&mut simulation, "wide", "x", (9, Some(2)), 0).admission.unwrap().pods(), 5);
}

#[test]
fn cohorts_that_are_each_others_parents_give_no_verdict() {
    let cohort =
        |name, parent| json!({"kind": "Cohort", "metadata": {"name": name}, "spec": {"parentName": parent}});
    let queue = queue("x", &[(5, None, None)], json!({"cohortName": "one"}));
    let mut simulation =
        Simulation::new(&cluster(queue.into_iter().chain([cohort("one", "two"), cohort("two", "one")])));
    assert_eq!(submit(&mut simulation, "any", "x", (1, None), 0).doubts, [Doubt::CohortCycle]);
}
