//! Tests against a real control plane. Each test starts its own, so related scenarios share a test.

mod harness;
