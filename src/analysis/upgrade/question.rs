//! An upgrade as a question.

use itertools::Itertools;

use super::{
    Pool, PoolOutcome, Upgrade, UpgradeQuestion, plan,
    upgraders::{Machines, ShutBudget, Sign},
    waits_for_wave,
};
use crate::{
    analysis::{
        Question,
        drain::{self, Plan, Verdict},
        dry_runs::DryRuns,
        needs::Need,
    },
    cluster::Cluster,
    findings::{Code, Finding, Findings},
    model::{Kind, Pod, Ref, Taint},
    words::{self, duration, name_from, truncated_list},
};

impl UpgradeQuestion {
    /// A drain of all the nodes rests on the same objects, and has the same unknowns.
    fn as_drain(&self) -> Plan {
        Plan { nodes: self.nodes.clone(), ..Plan::default() }
    }
}

impl Question for UpgradeQuestion {
    type Answer = Upgrade;

    fn needs(&self, cluster: &Cluster) -> Vec<Need> {
        let mut needs = self.as_drain().needs(cluster);
        // A Service tells which outages matter most.
        needs.push((Kind::Service, None));
        needs.extend(cluster.has_machine_configs().then_some((Kind::MachineConfigPool, None)));
        needs
    }

    fn ask(&mut self, cluster: &mut Cluster, _: &DryRuns) -> Upgrade {
        let mut upgrade = plan(cluster, self);
        drain::ask_autoscalers(cluster, &self.as_drain(), &mut upgrade.drains);
        upgrade
    }

    fn further_needs(&self, cluster: &Cluster, upgrade: &Upgrade) -> Vec<Need> {
        self.as_drain().further_needs(cluster, &upgrade.drains)
    }

    fn findings(&self, cluster: &Cluster, upgrade: &Upgrade) -> Findings {
        let mut entries = self.as_drain().findings(cluster, &upgrade.drains).entries;
        let is_karpenters = |outcome: &PoolOutcome| outcome.pool.upgrader.is_karpenter();
        let waiting =
            truncated_list(upgrade.waits().map(|obstacle| name_from("", &obstacle.workload)).unique(), 3);
        entries.retain(|entry| match entry.code {
            // The drain has these for the one order that is shown. The outages of all orders are added below.
            Code::Outage | Code::JobFails | Code::OrderDecides => false,
            Code::DoNotDisrupt => !upgrade.pools.iter().all(is_karpenters),
            Code::Waits => !waiting.is_empty(),
            _ => true,
        });
        for waits in entries.iter_mut().filter(|entry| entry.code == Code::Waits) {
            waits.message = waits_for_wave(&waiting);
        }
        entries.extend(upgrade.outages.iter().map(|down| {
            let message = format!("{} {}", words::title(true, &down.workload), down.predicate());
            Finding::warning(down.code(), message, [down.workload.clone()])
        }));
        entries.extend(upgrade.pools.iter().flat_map(|pool| warnings(cluster, pool)));
        entries.extend(unknowns(cluster, upgrade));
        Findings { blocks: upgrade.verdict() != Verdict::Completes, entries, ..Findings::default() }
    }
}

fn warnings(cluster: &Cluster, PoolOutcome { pool, slow, .. }: &PoolOutcome) -> Vec<Finding> {
    let (who, name) = (pool.upgrader.title, &pool.name);
    let names =
        |workloads: &[Ref]| truncated_list(workloads.iter().map(|workload| name_from("", workload)), 3);
    let workloads_with = |is_so: &dyn Fn(&Pod) -> bool| {
        let pods = pool.nodes.iter().flat_map(|node| cluster.pods_on(*node));
        let pods = pods
            .filter(|pod| pod.is_active() && !pod.is_mirror() && !pod.owner_behaviour().runs_on_each_node());
        pods.filter(|pod| is_so(pod)).map(|pod| cluster.owner_or_self(&pod.metadata)).unique().collect_vec()
    };
    let mut found = Vec::new();
    if let (Some(longest), Some(limit)) =
        (slow.iter().map(|(_, most)| *most).max(), pool.shut_budget.seconds())
    {
        let workloads = slow.iter().map(|(workload, _)| workload.clone()).collect_vec();
        let then = if matches!(pool.shut_budget, ShutBudget::ForcesAfter(_)) {
            "deletes what is left"
        } else {
            "fails"
        };
        let message = format!(
            "a drain in pool {name} {then} after {}, and the pods of {} may need {} if they use their whole grace period",
            duration(limit),
            names(&workloads),
            duration(longest)
        );
        found.push(Finding::warning(Code::ShortTimeout, message, workloads));
    }
    let is_local = |pod: &Pod| {
        cluster.volumes_of(pod).any(|volume| volume.spec.local.is_some() || volume.spec.host_path.is_some())
    };
    let wiped = if pool.upgrader.machines == Machines::Kept { Vec::new() } else { workloads_with(&is_local) };
    if !wiped.is_empty() {
        let message = format!(
            "{who} does not keep the disks of pool {name}, so {} would lose the data in local volumes",
            names(&wiped)
        );
        found.push(Finding::warning(Code::LocalVolume, message, wiped));
    }
    let can_fail_by_return =
        pool.upgrader.machines == Machines::Replaced && matches!(pool.shut_budget, ShutBudget::FailsAfter(_));
    let returning = if can_fail_by_return {
        workloads_with(&|pod| pod.spec.tolerates(&Taint::cordon()))
    } else {
        Vec::new()
    };
    if !returning.is_empty() {
        let message = format!(
            "pods of {} tolerate the cordon, and {who} fails if one keeps coming back to its node",
            names(&returning)
        );
        found.push(Finding::warning(Code::ComesBack, message, returning));
    }
    found
}

fn unknowns(cluster: &Cluster, upgrade: &Upgrade) -> Vec<Finding> {
    let configured = upgrade
        .pools
        .iter()
        .map(|outcome| &outcome.pool)
        .filter(|pool| pool.upgrader.known_by == Sign::MachineConfig);
    let workers = configured.clone().filter(|pool| !pool.is_control_plane).count();
    let is_unread = configured.count() > 0 && !cluster.coverage.knows_all(Kind::MachineConfigPool);
    let entries = [
        (
            upgrade.is_cut_short,
            Code::LimitReached,
            "further orders of nodes, tie-breaks and paces: choose one pool with -l to have more tried",
        ),
        (is_unread, Code::NotRead, "MachineConfigPools, which could be paused or set another pace"),
        (
            workers > 1,
            Code::LimitReached,
            "pools that OpenShift upgrades side by side: they were played one after another",
        ),
    ];
    entries
        .into_iter()
        .filter(|(applies, ..)| *applies)
        .map(|(_, code, message)| Finding::not_checked(code, message))
        .chain(upgrade.pools.iter().flat_map(|outcome| unknowns_of_pool(cluster, &outcome.pool)))
        .collect()
}

fn unknowns_of_pool(cluster: &Cluster, Pool { name, upgrader, unchosen, .. }: &Pool) -> Vec<Finding> {
    let rest = (*unchosen > 0).then(|| {
        let nodes = words::count(*unchosen, "other node");
        Finding::not_checked(
            Code::LimitReached,
            format!("{nodes} of pool {name}: {} upgrades whole pools", upgrader.title),
        )
    });
    let budgets = cluster
        .node_pools
        .named(name)
        .filter(|_| upgrader.is_karpenter())
        .map(|node_pool| node_pool.spec.disruption.budgets());
    let is_scheduled =
        budgets.into_iter().flatten().any(|budget| budget.limits_drift() && !budget.schedule.is_empty());
    let pauses = is_scheduled.then(|| {
        Finding::not_checked(
            Code::Autoscaler,
            format!("for how long the budgets of pool {name} that have a schedule hold the upgrade back"),
        )
    });
    rest.into_iter().chain(pauses).collect()
}
