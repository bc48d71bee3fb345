//! The real API server decodes what the bundled schemas accept, and nothing else.

use crate::{decoding, support::*};

#[test]
fn the_server_decodes_as_the_schemas_say() {
    let Some(lab) = Lab::start() else { return };
    assert_server_verdicts(&lab, &decoding::cases());
}
