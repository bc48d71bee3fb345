//! The warnings of a maintenance: its outages and its risks.

use itertools::Itertools;

use super::{DrainResult, DrainStep, Outage, Pace, Plan, Risk};
use crate::{
    analysis::{audit::Stake, drain},
    cluster::Cluster,
    escape::BREAK,
    findings::{Code, Finding},
    model::{Pod, Ref},
    sorting::Ordered,
    words::{self, count, duration, truncated_list, typed_name},
};

fn title(object: &Ref) -> String {
    format!("{} {}", object.kind.to_lowercase(), words::name_from("", object))
}

/// The gravest first.
pub fn warnings(cluster: &Cluster, plan: &Plan, found: &DrainResult) -> Vec<Finding> {
    Warnings { cluster, plan, found }.all()
}

struct Warnings<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    found: &'a DrainResult,
}

impl Warnings<'_> {
    fn all(&self) -> Vec<Finding> {
        let risks = drain::risks(self.cluster, self.plan, self.found);
        let outages = self
            .found
            .steps
            .iter()
            .flat_map(|step| step.outages.iter().map(move |outage| self.outage(step, outage)));
        let risks = risks.into_iter().map(|risk| self.risk(risk));
        let stake = |warning: &Finding| {
            let pods = self.cluster.active_pods_under(&warning.objects[0]).into_iter().cloned().collect_vec();
            Stake::of(self.cluster, &pods).rank()
        };
        let outages = outages.ordered_by_cached_key(|warning| (warning.code, stake(warning)));
        outages.chain(risks).unique_by(|warning| (warning.code, warning.objects.clone())).collect()
    }

    fn outage(&self, step: &DrainStep, outage: &Outage) -> Finding {
        let when = if self.plan.pace == Pace::AtOnce {
            String::new()
        } else {
            format!(" on losing {}", step.name(self.cluster))
        };
        match outage {
            Outage::NoneReady(owner, ready) => {
                let pods = match ready {
                    1 => "its only ready pod".into(),
                    2 => "both of its ready pods".into(),
                    _ => format!("all {ready} of its ready pods"),
                };
                let message =
                    format!("{} loses {pods}{when}, and is down until a new one is ready", title(owner));
                Finding::warning(Code::Outage, message, [owner.clone()])
            }
            Outage::JobFails(job) => {
                let message = format!(
                    "{} would fail{when}; a podFailurePolicy that ignores DisruptionTarget would spare it",
                    title(job)
                );
                Finding::warning(Code::JobFails, message, [job.clone()])
            }
        }
    }

    fn risk(&self, risk: Risk) -> Finding {
        let about = |code, pods: &[&Pod], message: String| {
            Finding::warning(code, message, pods.iter().map(|pod| pod.metadata.reference()).unique())
        };
        let names = |pods: &[&Pod]| {
            format!(
                "{} of {}",
                count(pods.len(), "pod"),
                words::workload_names(self.cluster, pods.iter().copied())
            )
        };
        match risk {
            Risk::ComesBack(pods) => {
                let nodes = truncated_list(pods.iter().map(|pod| &pod.node).unique(), 2);
                let message =
                    format!("{} may come straight back to {nodes}: see its tolerations", names(&pods));
                about(Code::ComesBack, &pods, message)
            }
            Risk::Waits(pods) => {
                about(Code::Waits, &pods, format!("{} would be down until the batch is back", names(&pods)))
            }
            Risk::Preempts(pods) => {
                about(Code::Preempts, &pods, format!("to make room, replacements preempt {}", names(&pods)))
            }
            Risk::Irreplaceable(owner, stuck, step) => {
                let cause = words::stuck_text(&step.after, &stuck, &step.nodes.iter().copied().collect());
                let message =
                    format!("{} could no longer replace a pod that ends{BREAK}{cause}", title(&owner));
                Finding::warning(Code::Irreplaceable, message, [owner])
            }
            Risk::EmptyDir(pods) => {
                about(Code::EmptyDir, &pods, format!("emptyDir data is lost with {}", names(&pods)))
            }
            Risk::Finalizers(pods) => {
                let finalizers =
                    truncated_list(pods.iter().flat_map(|pod| drain::lasting_finalizers(pod)).unique(), 2);
                let message =
                    format!("kubectl waits until finalizer {finalizers} is taken off {}", names(&pods));
                about(Code::Finalizer, &pods, message)
            }
            Risk::DeadNodes(nodes) => {
                let names = truncated_list(nodes.iter().map(|node| self.cluster.node_name(*node)), 3);
                let message = format!(
                    "the wait may hang on {names}: a node that is not ready may never confirm that its pods ended; \
                     --skip-wait-for-delete-timeout limits the wait"
                );
                Finding::warning(
                    Code::DeadNode,
                    message,
                    nodes.iter().map(|node| self.cluster.node(*node).metadata.reference()),
                )
            }
            Risk::SlowEviction(outage, seconds) => {
                let message = format!(
                    "with {} down, the node controller evicts from one node at a time, so the last pods move after {}",
                    words::partial_outage(&outage),
                    duration(seconds as i64)
                );
                Finding::warning(Code::SlowEviction, message, [])
            }
            Risk::TimeoutTooShort { timeout, grace, pod } => {
                let (timeout, grace) = (duration(timeout), duration(grace));
                let message = format!(
                    "--timeout is {timeout}, but {} may take {grace} to stop",
                    words::name_from("", &pod.metadata.reference())
                );
                about(Code::ShortTimeout, &[pod], message)
            }
            Risk::OptedOut(pods) => {
                let keys =
                    pods.iter().filter_map(|pod| drain::opt_out(self.cluster, pod)).unique().join(", ");
                let message =
                    format!("only autoscalers honour {keys}, so it does not protect {}", names(&pods));
                about(Code::DoNotDisrupt, &pods, message)
            }
            Risk::OrderDecides => Finding::warning(
                Code::OrderDecides,
                "evictions race, and their order decides; this is the worse outcome",
                [],
            ),
            Risk::LikeForLike(owners) => {
                let message = format!(
                    "{} is not simulated; assuming that it recreates an identical pod",
                    truncated_list(owners.iter().map(typed_name), 3)
                );
                Finding::warning(Code::LikeForLike, message, owners)
            }
            Risk::CountsOnNodes => {
                let nodes = words::more_nodes(self.cluster, &self.found.awaited_nodes);
                Finding::warning(
                    Code::NeedsNodes,
                    format!("this counts on the autoscaler to add {nodes}; {}", words::CLOUD_MAY_REFUSE),
                    [],
                )
            }
            Risk::Released => {
                let names = truncated_list(
                    self.plan.released.budgets.iter().map(|budget| words::name_from("", budget)),
                    3,
                );
                let message = format!("this assumes that an operator releases the block of {names}");
                Finding::warning(Code::AssumedReleased, message, self.plan.released.budgets.iter().cloned())
            }
        }
    }
}
