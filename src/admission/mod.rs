//! What the API server does to a new pod or claim: fills it in, or refuses it.

mod classes;
mod defaults;
mod limit_ranger;
mod quota;
mod refusal;
#[cfg(test)]
mod tests;

pub use classes::SYSTEM_PRIORITIES;
pub use limit_ranger::check_claim;
pub use quota::{charge, check_quota, quota_users};
pub use refusal::*;

use crate::{cluster::Cluster, model::Pod};

/// The pod as it would be stored, and every reason but quota why it would not be.
pub fn mutate(cluster: &Cluster, mut pod: Pod) -> (Pod, Vec<Refusal>) {
    let shared = pod.spec.clone();
    defaults::apply(cluster, &mut pod);
    let mut refusals = limit_ranger::admit(cluster, &mut pod);
    refusals.extend(classes::service_account(cluster, &pod));
    refusals.extend(classes::priority(cluster, &mut pod));
    defaults::tolerate_node_failure(pod.spec_mut());
    refusals.extend(classes::runtime_class(cluster, &mut pod));
    if pod.spec == shared {
        pod.spec = shared;
    }
    (pod, refusals)
}
