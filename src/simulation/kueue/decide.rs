//! Kueue's answer for one Workload, with every cause. Kueue itself reports only its first objection.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Cause, Decision, Doubt, QueueVerdict, Queues,
    flavors::{Assigner, Attempt},
    queues::{defects, is_backing_off, selects},
    quota::{Ledger, Member},
    request::Request,
    submit::Submission,
};
use crate::{
    cluster::{KindCoverage, RETRY_SECONDS},
    model::{ClusterQueue, Kind, KueueWorkload, QueueAdmission},
};

/// The controllers of admission checks whose answer hangs on other clusters or on a cloud.
const UNMODELLED_CHECKS: [&str; 2] = ["kueue.x-k8s.io/multikueue", "kueue.x-k8s.io/provisioning-request"];

impl Queues<'_> {
    /// Decides on a Workload that Kueue holds now. If it fits and has long been held, something unseen holds it.
    pub fn explain(&self, workload: &Arc<KueueWorkload>) -> Decision {
        let mut decision = self.decide(workload.clone().into());
        let changes =
            workload.status.conditions.iter().filter_map(|condition| condition.last_transition_time);
        let since = changes.chain(workload.metadata.creation_timestamp).max();
        if decision.verdict > QueueVerdict::Unknown
            && since.is_some_and(|since| self.cluster.seconds_since(since) > RETRY_SECONDS)
        {
            decision.doubt(Doubt::Overdue);
        }
        decision
    }

    pub fn decide(&self, Submission { workload, causes, doubts }: Submission) -> Decision {
        let mut decision = Decision {
            verdict: QueueVerdict::Unknown,
            admission: workload.reservation().cloned(),
            cluster_queue: workload.reservation().map(|admission| admission.cluster_queue.clone()),
            workload,
            if_idle: None,
            victims: Vec::new(),
            causes,
            doubts,
            place: None,
            spare_pods: 0,
        };
        if let Some(queue) = self.find_queue(&mut decision) {
            self.judge(queue, &mut decision);
        }
        conclude(&mut decision);
        decision
    }

    /// The ClusterQueue that the Workload goes to. Records in the decision what is missing or stopped on the way.
    fn find_queue(&self, decision: &mut Decision) -> Option<Member> {
        let (cluster, workload) = (self.cluster, decision.workload.clone());
        let (namespace, name) = (&workload.metadata.namespace, &workload.spec.queue_name);
        let sees_queues = cluster.has_listed_all(Kind::ClusterQueue);
        decision.doubts.extend((!sees_queues).then_some(Doubt::Unread(Kind::ClusterQueue)));
        decision
            .causes
            .extend((!workload.is_active()).then(|| Cause::Stopped(workload.metadata.reference())));
        if decision.cluster_queue.is_none() {
            let Some(local) = cluster.local_queues.get(namespace, name) else {
                match name.is_empty() || cluster.coverage.was_listed(Kind::LocalQueue, namespace) {
                    true => decision.causes.push(Cause::NoLocalQueue(name.clone())),
                    false => decision.doubts.push(Doubt::Unread(Kind::LocalQueue)),
                }
                return None;
            };
            decision.causes.extend(local.is_stopped().then(|| Cause::Stopped(local.metadata.reference())));
            decision.cluster_queue = Some(local.spec.cluster_queue.clone());
        }
        let name = decision.cluster_queue.clone()?;
        let queue = self.tree.queue_named(&name);
        decision.causes.extend((queue.is_none() && sees_queues).then_some(Cause::NoClusterQueue(name)));
        queue
    }

    /// Records what would keep the Workload out even of an idle cohort, and if nothing would, goes on to `judge_now`.
    fn judge(&self, queue: Member, decision: &mut Decision) {
        let (spec, workload) = (&self.tree.queues[queue], decision.workload.clone());
        if workload.reservation().is_some() {
            let unready = workload.status.admission_checks.iter().filter(|check| check.state != "Ready");
            decision.causes.extend(unready.map(|check| Cause::AdmissionCheck(check.name.clone())));
            return self.doubt_checks(decision);
        }
        let request = &Request::of(self.cluster, &self.settings, &workload);
        decision.causes.extend(defects(self.cluster, spec));
        match selects(self.cluster, spec, &workload.metadata.namespace) {
            Some(true) => {}
            Some(false) => decision.causes.push(Cause::NamespaceNotSelected),
            None => decision.doubts.push(Doubt::Unread(Kind::Namespace)),
        }
        decision.causes.extend(request.objections.iter().cloned());
        decision.doubts.extend(self.doubts(queue, request));

        let idle =
            Assigner { queues: self, ledger: &Ledger::idle(&self.tree), queue, request }.first_attempt();
        // Cohorts that were not read may add quota.
        let is_maximum_known =
            self.cluster.coverage.knows_all(Kind::Cohort) || self.tree.parent(queue).is_none();
        if idle.fits() {
            decision.if_idle = Some(idle.admission(spec, request));
        } else if is_maximum_known
            || !idle.objections.iter().any(|cause| matches!(cause, Cause::OverMaximum(_)))
        {
            decision.causes.extend(idle.objections.into_iter().dedup());
        }
        let is_hopeless = decision.causes.iter().any(|cause| !cause.is_temporary());
        decision.causes.extend(spec.is_stopped().then(|| Cause::Stopped(spec.metadata.reference())));
        if !is_hopeless {
            self.judge_now(Assigner { queues: self, ledger: &self.ledger(), queue, request }, decision);
        }
    }

    /// Holds the Workload against its place in line and the quota that is in use now.
    fn judge_now(&self, assigner: Assigner, decision: &mut Decision) {
        let Assigner { queue, request, .. } = assigner;
        let (workload, line) = (&request.workload, &self.states[queue].line);
        if decision.causes.is_empty() {
            let ahead = self.ahead_of(queue, workload);
            let is_in_line = line.get(ahead).is_some_and(|waiting| Arc::ptr_eq(waiting, workload));
            decision.place = Some((ahead + 1, line.len() + usize::from(!is_in_line)));
            decision.causes.extend(self.behind_head(queue, workload));
        }
        let mut attempts = assigner.attempts();
        let Some(success) = attempts.pop_if(|last| last.succeeds()) else {
            let in_use = attempts.swap_remove(0).objections.into_iter().filter(Cause::is_temporary);
            return decision.causes.extend(in_use);
        };
        if decision.causes.is_empty() {
            decision.causes.extend(self.kept_for_head(queue, workload, &success));
        }
        if decision.causes.is_empty() {
            self.admit(assigner, success, decision);
        }
    }

    fn admit(&self, assigner: Assigner, success: Attempt, decision: &mut Decision) {
        let spec = &self.tree.queues[assigner.queue];
        decision.victims = success.victims.iter().map(|at| self.holders[*at].workload.clone()).collect();
        // Flavors are chosen afresh once the victims have gone.
        let ledger = &assigner.without(&success.victims);
        let afresh =
            (!success.fits()).then(|| Assigner { ledger, ..assigner }.first_attempt()).filter(Attempt::fits);
        let chosen = afresh.unwrap_or(success);
        let admission = chosen.admission(spec, assigner.request);
        let pods = admission.pods().max(1) as i128;
        let spare = chosen.amounts().into_iter().filter(|(_, amount)| *amount >= pods);
        let spare =
            spare.map(|(slot, amount)| (ledger.free(assigner.queue, slot) - amount).max(0) / (amount / pods));
        decision.spare_pods = spare.min().map_or(usize::MAX, |pods| pods.try_into().unwrap_or(usize::MAX));
        let checks = checks_for(spec, &admission);
        decision.admission = Some(admission);
        decision.causes.extend(checks);
        self.doubt_checks(decision);
    }

    /// Adds a doubt for each awaited admission check that was not read, or whose controller is not modelled.
    fn doubt_checks(&self, Decision { causes, doubts, .. }: &mut Decision) {
        for cause in causes {
            let Cause::AdmissionCheck(name) = cause else { continue };
            match self.cluster.admission_checks.named(name).map(|check| &check.spec.controller_name) {
                Some(controller) if UNMODELLED_CHECKS.contains(&controller.as_str()) => {
                    doubts.push(Doubt::Check { name: name.clone(), controller: controller.clone() });
                }
                Some(_) => {}
                None => doubts.push(Doubt::Unread(Kind::AdmissionCheck)),
            }
        }
    }

    /// What could change whether a Workload is admitted now.
    fn doubts(&self, queue: Member, request: &Request) -> Vec<Doubt> {
        let (cluster, spec) = (self.cluster, &self.tree.queues[queue]);
        let is_in_cohort = self.tree.parent(queue).is_some();
        let groups = spec.spec.resource_groups.iter();
        let touched = groups.filter(|group| {
            request.sets.iter().flat_map(|set| &set.each).any(|(name, _)| group.covers(name))
        });
        let flavors = touched
            .flat_map(|group| &group.flavors)
            .map(|listed| cluster.flavors.named(&listed.name))
            .collect_vec();
        let shares_fairly = spec.status.fair_sharing.is_some()
            || self.settings.fair_sharing.as_ref().is_some_and(|sharing| sharing.enable != Some(false));
        let orders_by_usage = spec.spec.admission_scope.admission_mode == "UsageBasedAdmissionFairSharing";
        let signs = [
            (Doubt::Unread(Kind::KueueWorkload), !self.sees_usage(queue)),
            (Doubt::Unread(Kind::ResourceFlavor), flavors.contains(&None)),
            (Doubt::Unread(Kind::Cohort), is_in_cohort && !cluster.coverage.knows_all(Kind::Cohort)),
            (Doubt::Unread(Kind::LocalQueue), !cluster.coverage.knows_all(Kind::LocalQueue)),
            (Doubt::Topology, flavors.iter().flatten().any(|flavor| !flavor.spec.topology_name.is_empty())),
            (Doubt::FairSharing, (shares_fairly && is_in_cohort) || orders_by_usage),
            (Doubt::CohortCycle, self.tree.has_cycle(queue)),
            (Doubt::Backoff, is_backing_off(cluster, &request.workload)),
        ];
        let modelled = ["Stopped", "FlavorNotFound", "AdmissionCheckNotFound", "AdmissionCheckInactive"];
        let inactivity = spec.inactivity().filter(|said| !modelled.contains(&said.reason.as_str()));
        (signs.into_iter().filter(|(_, holds)| *holds).map(|(doubt, _)| doubt))
            .chain(inactivity.map(|said| Doubt::InactiveQueue(said.message.clone())))
            .chain(request.doubts.iter().cloned())
            .collect()
    }

    /// Whether all the Workloads were read that hold quota in a queue's cohort.
    fn sees_usage(&self, queue: Member) -> bool {
        let coverage = &self.cluster.coverage;
        // Only the queues' own counts show that a plain dump has left some out.
        let is_plain_dump =
            coverage.lacks_time || *coverage.reach(Kind::KueueWorkload) == KindCoverage::AssumedEmpty;
        coverage.knows_all(Kind::KueueWorkload)
            && !(is_plain_dump && self.incomplete_roots.contains(&self.tree.root(queue)))
    }
}

/// Sets the verdict, and drops the causes, doubts and victims that do not hold under it.
fn conclude(decision: &mut Decision) {
    let Decision { verdict, causes, doubts, victims, spare_pods, .. } = decision;
    *doubts = doubts.drain(..).unique().collect();
    // Without these, not even what looks like a mistake is known to be one.
    let is_blind =
        [Doubt::Unread(Kind::ClusterQueue), Doubt::Integration].iter().any(|doubt| doubts.contains(doubt));
    *verdict = if !is_blind && causes.iter().any(|cause| !cause.is_temporary()) {
        doubts.clear();
        QueueVerdict::Never
    } else if !doubts.is_empty() {
        victims.clear();
        // No figure for its quota is known to hold.
        *spare_pods = usize::MAX;
        causes.retain(|cause| {
            !cause.is_temporary() || matches!(cause, Cause::Stopped(_) | Cause::AdmissionCheck(_))
        });
        QueueVerdict::Unknown
    } else if !victims.is_empty() {
        // Kueue evicts the victims before it asks any admission check.
        QueueVerdict::Preempts
    } else if !causes.is_empty() {
        QueueVerdict::Waits
    } else {
        QueueVerdict::Admitted
    };
}

/// The queue's admission checks that apply to the flavors of this admission.
fn checks_for(queue: &ClusterQueue, admission: &QueueAdmission) -> Vec<Cause> {
    let applies =
        |flavors: &[_]| flavors.is_empty() || admission.flavors().any(|flavor| flavors.contains(flavor));
    queue
        .checks()
        .filter(|(_, flavors)| applies(flavors))
        .map(|(name, _)| Cause::AdmissionCheck(name.clone()))
        .collect()
}
