//! The bundled schemas, without a cluster.

use crate::{decoding, support::*};

#[test]
fn the_schemas_refuse_what_the_decoder_refuses() {
    assert_offline_verdicts(&Sandbox::offline(), "", &decoding::cases());
}
