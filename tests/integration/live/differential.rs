//! The plugin agrees with a real control plane on clusters drawn from seeds.

use std::{ops::Range, panic};

use crate::{
    differential::{Case, assert_all_agree, record, recorded_folder},
    generator,
};

const DEFAULT_SEEDS: Range<u64> = 100..103;
/// Between them, they meet the filters, scores and admission plugins that the control plane has.
const RECORDED_SEEDS: Range<u64> = 0..8;

fn for_each_seed(
    seeds: Range<u64>,
    check: impl Fn(Case) -> Result<(), String> + Sync + panic::RefUnwindSafe,
) {
    assert_all_agree(&Vec::from_iter(seeds), |seed| {
        let outcome = panic::catch_unwind(|| record(*seed).map_or(Ok(()), &check));
        outcome.unwrap_or_else(|_| Err(format!("seed {seed} could not be played; see its panic above")))
    });
}

#[test]
fn the_plugin_agrees_with_the_control_plane() {
    for_each_seed(generator::seeds("DIFFERENTIAL_SEEDS", DEFAULT_SEEDS), |case| case.check());
}

#[test]
#[ignore = "it rewrites the answers that offline::replay reads"]
fn record_answers() {
    for_each_seed(generator::seeds("DIFFERENTIAL_SEEDS", RECORDED_SEEDS), |case| {
        case.save(&recorded_folder());
        case.check()
    });
}
