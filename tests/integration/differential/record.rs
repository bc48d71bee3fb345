//! Puts one seed's questions to a fresh control plane.

use std::fs;

use serde_json::{Value, json};

use super::{Case, Drain, Rollout, Submission, compare::Plugin, disruptions, scheduler, setup};
use crate::{
    generator::{Generator, Unplaced, Variety, name_of, probes, profiles},
    support::*,
};

/// None if there is no control plane to start, which has then been announced as a skip.
pub fn record(seed: u64) -> Option<Case> {
    let mut flags = Flags::for_rollouts();
    flags.api_server = format!("--enable-admission-plugins={}", probes::ADMISSION_PLUGINS);
    // A claim that the controller meets before its volume would otherwise wait for 15 seconds.
    flags.controllers += " --pvclaimbinder-sync-period=1s";
    let mut lab = Lab::start_with(&flags)?;
    let (mut generator, version) = (Generator::new(seed, Variety::Full), lab.version());
    let mut drawn = generator.cluster(Unplaced::IsLeftOut);
    let rollable: Vec<_> = drawn
        .workloads
        .iter()
        .filter(|placed| !placed.nodes.is_empty())
        .map(|placed| &placed.workload)
        .collect();
    let manifest = generator.dice.pick(&rollable);
    let manifest = generator.next_revision(manifest);
    let node = generator
        .dice
        .pick(&drawn.workloads.iter().flat_map(|placed| placed.nodes.clone()).collect::<Vec<_>>());
    let probes = generator.probes(&mut drawn, lab.minor());
    let profile = (seed % 2 == 1).then(|| profiles::profile(seed));
    drawn.surroundings.extend(profiles::services().filter(|_| profile.is_some()));
    setup::create_cluster(&mut lab, &drawn);

    let cluster = setup::snapshot(&lab);
    let submit = |written: &Value| Submission {
        written: written.clone(),
        admitted: setup::submit(&lab, written),
        scheduled: None,
    };
    let mut submissions: Vec<_> = probes.to_schedule.iter().chain(&probes.to_admit).map(submit).collect();
    let to_schedule = submissions[..probes.to_schedule.len()].iter_mut();
    let admitted: Vec<_> = to_schedule.filter(|submission| submission.admitted.is_ok()).collect();
    let answers = scheduler::ask(
        &mut lab,
        profile.as_ref(),
        &admitted.iter().map(|submission| &submission.written).collect::<Vec<_>>(),
    );
    admitted.into_iter().zip(answers).for_each(|(submission, answer)| submission.scheduled = Some(answer));

    setup::restrict(&lab, &drawn);
    start_prompt_scheduler(&mut lab);
    setup::wait_for_budgets(&lab);
    let (plugin, pods) = (Plugin::new(&version), setup::all_pods(&lab));
    let mut drain = Drain {
        cluster: setup::snapshot(&lab),
        evictable: disruptions::evictable(&lab),
        node,
        verdict: String::new(),
    };
    drain.verdict = disruptions::drain(&lab, &drain.node, text(&plugin.drain(&drain)["verdict"])).into();

    let rollout = disruptions::recovers(&lab, &drain.node, &pods).then(|| {
        let mut rollout =
            Rollout { cluster: setup::snapshot(&lab), manifest, verdict: String::new(), peak_pods: 0 };
        let report = plugin.rollout(&rollout);
        let predicted = &named(&report["workloads"], name_of(&rollout.manifest))["rollout"]["verdict"];
        let (verdict, peak_pods) = disruptions::roll_out(&lab, &rollout.manifest, text(predicted));
        (rollout.verdict, rollout.peak_pods) = (verdict.into(), peak_pods);
        rollout
    });
    Some(Case { seed, version, cluster, profile, submissions, drain, rollout })
}

/// The default scheduler, but with a back-off that does not grow.
fn start_prompt_scheduler(lab: &mut Lab) {
    let configuration = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": false}, "clientConnection": {"kubeconfig": "kubeconfig", "qps": 500},
        "podMaxBackoffSeconds": 1,
    });
    fs::write(lab.plane.file("prompt.json"), configuration.to_string()).unwrap();
    lab.plane.replace_scheduler("--config=prompt.json");
}
