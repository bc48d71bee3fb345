//! The plugin agrees with the answers that were recorded from a real control plane.

use std::{collections::BTreeSet, fs};

use crate::differential::{Case, assert_all_agree, recorded_folder};

#[test]
fn the_plugin_agrees_with_the_recorded_answers() {
    let files = fs::read_dir(recorded_folder()).unwrap();
    let cases: Vec<_> = files.map(|file| Case::load(&file.unwrap().path())).collect();
    assert_all_agree(&cases, Case::check);

    // A new recording must not lose an outcome that this one guards.
    let drains: BTreeSet<_> = cases.iter().map(|case| case.drain.verdict.as_str()).collect();
    assert_eq!(Vec::from_iter(drains), ["blocked", "completes", "strands"]);
    let rollouts: BTreeSet<_> =
        cases.iter().flat_map(|case| &case.rollout).map(|rollout| rollout.verdict.as_str()).collect();
    assert_eq!(Vec::from_iter(rollouts), ["completes", "delayed", "stuck"]);
    assert!(cases.iter().any(|case| case.profile.is_some()));
    let submissions = || cases.iter().flat_map(|case| &case.submissions);
    assert!(submissions().any(|submission| submission.admitted.is_err()));
    assert!(
        submissions().flat_map(|submission| &submission.scheduled).any(|answer| answer.preemption.is_some())
    );
}
