//! The caps on the work that a question may do, and the switch for the shortcuts that save work.
//!
//! A shortcut never changes an answer. A cap can, so the code that hits one records that, and the report says so.

macro_rules! limits {
    ($($field:ident: $value:literal, $label:literal;)*) => {
        #[derive(Clone, Debug)]
        pub struct Limits {
            /// Whether work is skipped where its result can be deduced.
            pub uses_shortcuts: bool,
            $(#[doc = $label] pub $field: usize,)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { uses_shortcuts: true, $($field: $value,)* }
            }
        }

        #[cfg(test)]
        const DOCUMENTED: &[(&str, usize)] = &[$(($label, $value),)*];
    };
}

limits! {
    pods: 150_000, "Replicas of one workload";
    pods_without_nodes: 5_000, "Replicas of one workload, where nodes cannot be seen";
    order_search_effort: 20_000_000, "Nodes looked at to try other orders of one step's evictions";
    series_search_effort: 100_000_000, "Nodes looked at to try other orders in one series of steps, or in one survey";
    least_search_effort: 4_000_000, "Least share of that limit for each step of a survey";
    random_orders: 16, "Random orders of one step's evictions";
    new_nodes: 5_000, "Nodes counted as needed";
    node_count_rounds: 32, "Rounds of adding nodes for that count";
    node_count_effort: 30_000_000, "Nodes looked at to play a drain again for that count";
    device_steps: 20_000, "Devices tried for one pod on one node";
    headroom_effort: 2_000_000, "Nodes looked at to count the headroom of all workloads";
    shrink_evictions: 10_000, "Evictions spent on enlarging the set of nodes that can go together";
    upgrade_effort: 100_000_000, "Nodes looked at to play one pool's upgrade in other orders and at other paces";
    upgrade_futures: 24, "Tie-breaks under which waves for a drain by hand are played";
    upgrade_fix_proofs: 60, "Candidates proved for one upgrade";
    fix_proofs: 60, "Candidates proved in one search for fixes";
    fixes: 6, "Fixes kept from one search";
    fix_extensions: 3, "Further steps added to one candidate";
    drain_fix_nodes: 100, "Nodes of a drain that gets fixes other than flags";
    drain_fix_problems: 4, "Problems that one fix for a drain addresses";
    audit_fix_effort: 20_000, "Pods ended to prove the fixes for an audit of several workloads";
    shrink_fix_causes: 40, "Causes that `shrink` searches fixes for";
    queued_trials: 20, "Jobs that wait for Kueue whose pods `explain` tries on the nodes";
    queued_fix_searches: 40, "Workloads held by Kueue that `explain` searches fixes for";
    missing_pod_dry_runs: 20, "Dry runs of pods that were never created";
    replacement_dry_runs: 100, "Dry runs of replacements";
    eviction_dry_runs: 500, "Dry runs of evictions";
}

impl Limits {
    /// Takes no shortcut, and tries every order of evictions that the search knows.
    pub fn exact() -> Self {
        Self {
            uses_shortcuts: false,
            order_search_effort: usize::MAX,
            series_search_effort: usize::MAX,
            node_count_effort: usize::MAX,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_each_limit_with_its_value() {
        let manual = include_str!("../docs/limits.md");
        for (label, value) in DOCUMENTED {
            let row = manual.lines().find_map(|row| row.strip_prefix(&format!("| {label} | ")));
            let written = row.and_then(|rest| rest.split(' ').next()).map(|figure| figure.replace(',', ""));
            assert_eq!(written, Some(value.to_string()), "{label}");
        }
    }
}
