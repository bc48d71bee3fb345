//! The real API server gives the verdicts that the offline tests expect of kinds that make no pods.

use crate::{kinds, support::*};

#[test]
fn the_server_agrees_on_every_kind() {
    let Some(lab) = Lab::start() else { return };
    assert_server_verdicts(&lab, &kinds::cases());
    assert_server_verdicts(&lab, &kinds::versioned_cases(lab.minor()));
}
