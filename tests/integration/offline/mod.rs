//! Tests that need no control plane.

mod action;
mod admission_plugins;
mod advice;
mod any_name;
mod argo_rollouts;
mod audit;
mod bad_input;
mod baselines;
mod builder_errors;
mod check_report;
mod cluster_autoscaler;
mod completion;
mod connecting;
mod controllers;
mod cores;
mod demo;
mod deployers;
mod drain_report;
mod drain_usage;
mod evidence;
mod failing;
mod fargate;
mod fixes;
mod growth;
mod helm_sources;
mod hostile_text;
mod instance_types;
mod interruptions;
mod kind_rules;
mod kubelet;
mod manifest_schemas;
mod manual;
mod missing_data;
mod node_support;
mod one_screen;
mod openshift;
mod operators;
mod other_schedulers;
mod outages;
mod page;
mod page_in_browser;
mod peak;
mod picker;
mod placement;
mod pod_security;
mod policies;
mod pre_commit;
mod profiles;
mod properties;
mod queues;
mod replay;
mod repository;
mod repository_argo_cd;
mod repository_changes;
mod repository_fetching;
mod repository_flux;
mod repository_roots;
mod saving;
mod schema_location;
mod shrink;
mod snapshot_files;
mod stored_objects;
mod triage;
mod untrusted_repository;
mod upgrade;
mod usage;
mod verdicts;
mod webhooks;
mod yaml_dialect;

use crate::support::*;

/// Runs `explain` on a snapshot of these objects.
#[track_caller]
fn explain(objects: impl IntoIterator<Item = Object>, arguments: &str) -> Run {
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", list(objects).to_string());
    sandbox.placement(&format!("explain --snapshot cluster.json {arguments}"))
}
