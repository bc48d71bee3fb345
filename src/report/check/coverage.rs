//! The last line of a report on a repository.

use itertools::Itertools;

use crate::{escape::escaped, findings::RepositoryCoverage, words::count};

pub fn sentence(coverage: &RepositoryCoverage) -> String {
    let RepositoryCoverage {
        workloads_checked, targets_checked, targets_unchanged, not_built, command, ..
    } = coverage;
    let mut sentence =
        format!("Checked {} in {}", count(*workloads_checked, "workload"), count(*targets_checked, "target"));
    sentence
        .extend(targets_unchanged.map(|targets| format!(", and left out {targets} that no change reaches")));
    let targets = |needs_host: bool| {
        not_built
            .iter()
            .filter(|one| !needs_host || !one.hosts.is_empty())
            .unique_by(|one| (&one.target, &one.file))
            .count()
    };
    let (all, remote) = (targets(false), targets(true));
    if all == 0 {
        return sentence + ".";
    }
    sentence +=
        &format!(". {} {} not built in full.", count(all, "target"), if all == 1 { "was" } else { "were" });
    let which = if remote < all {
        format!("{remote} of them")
    } else if all == 1 {
        "it".into()
    } else {
        "them".into()
    };
    sentence.extend(command.as_ref().map(|command| format!(" To build {which}: {}", escaped(command))));
    sentence
}
