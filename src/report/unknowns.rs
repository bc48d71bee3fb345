//! A few words for the unknowns that take the tick off a headline. "Not checked" has each in full.

use itertools::Itertools;

use crate::findings::{Code, Conclusion};

pub(super) fn in_brief(conclusion: &Conclusion) -> String {
    let of_files = conclusion.is_from_files_alone.then_some("no cluster was asked");
    let mut clauses =
        conclusion.unknowns.iter().map(|code| clause(*code)).chain(of_files).unique().collect_vec();
    if clauses.len() > 2 {
        clauses.splice(1.., ["more is listed below as not checked"]);
    }
    clauses.join(", and ")
}

fn clause(code: Code) -> &'static str {
    match code {
        Code::Forbidden => "you lack permission to list some objects",
        Code::ListFailed => "some lists failed",
        Code::NotRead
        | Code::AssumedEmpty
        | Code::OneNamespace
        | Code::ClusterInfoDump
        | Code::PodSecurity => "the snapshot lacks some objects",
        Code::Webhooks => "webhooks were not asked",
        Code::AdmissionPolicy => "a policy could not be evaluated",
        Code::NodeSupport => "what the nodes support is unknown",
        Code::ImmutableField => "an immutable field may change",
        Code::DryRun | Code::SchemaOnly => "the server was not asked about everything",
        Code::Autoscaler => "what the autoscaler does is unknown",
        Code::CustomScheduler => "another scheduler has its own rules",
        Code::LikeForLike | Code::UnreadOwner | Code::NotPlaced => "what an operator does is unknown",
        Code::LimitReached => "a limit was reached",
        Code::MissingPods => "some pods are missing for an unknown cause",
        Code::Devices => "which devices are free is unknown",
        Code::NotBuilt | Code::OutsideRepository | Code::NotDeployed => "not everything was built",
        Code::NoSchema | Code::SchemaNotChecked => "a schema is missing",
        Code::CelNotChecked => "some CEL was not evaluated",
        Code::NoValue | Code::SopsEncrypted => "some values are unknown",
        Code::Baseline => "a known error may hide others",
        _ => "something below was not checked",
    }
}
