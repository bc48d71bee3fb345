//! Tests against a real control plane. Each test starts its own, so related scenarios share a test.

mod admission;
mod audit;
mod autoscalers;
mod choices;
mod completion;
mod credential_plugin;
mod custom_resources;
mod devices;
mod drain;
mod drain_access;
mod faults;
mod fixes;
mod harness;
mod kind_rules;
mod least_privilege;
mod manifest_schemas;
mod manifests;
mod packaging;
mod permissions;
mod refusals;
mod requests;
mod rollout_inputs;
mod rollouts;
mod scheduler_messages;
mod snapshot;
mod starting;
