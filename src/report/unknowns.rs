//! A few words for the unknowns that take the tick off a headline. "Not checked" has each in full.

use itertools::Itertools;

use crate::{
    findings::{Code, Conclusion},
    words::truncated_list,
};

pub(super) fn in_brief(conclusion: &Conclusion) -> String {
    let of_files = conclusion.is_from_files_alone.then_some("what a cluster would say");
    truncated_list(conclusion.unknowns.iter().map(|code| subject(*code)).chain(of_files).unique(), 2)
}

fn subject(code: Code) -> &'static str {
    match code {
        Code::Forbidden => "kinds that may not be listed",
        Code::ListFailed => "kinds whose list failed",
        Code::NotRead
        | Code::AssumedEmpty
        | Code::OneNamespace
        | Code::ClusterInfoDump
        | Code::PodSecurity => "what the snapshot lacks",
        Code::Webhooks => "what webhooks answer",
        Code::AdmissionPolicy => "what a policy answers",
        Code::NodeSupport => "what the nodes support",
        Code::ImmutableField => "whether an immutable field changes",
        Code::DryRun | Code::SchemaOnly => "what the server would say",
        Code::Autoscaler => "what the autoscaler does",
        Code::CustomScheduler => "another scheduler's rules",
        Code::LikeForLike | Code::UnreadOwner | Code::NotPlaced => "what an operator does",
        Code::LimitReached => "what lies past a limit",
        Code::MissingPods => "why pods are missing",
        Code::Devices => "which devices are free",
        Code::NotBuilt | Code::OutsideRepository | Code::NotDeployed => "what was not built",
        Code::NoSchema | Code::SchemaNotChecked => "what a schema demands",
        Code::CelNotChecked => "what the server makes of some CEL",
        Code::NoValue | Code::SopsEncrypted => "some values",
        Code::Baseline => "what lies behind a known error",
        _ => "what is listed as not checked",
    }
}
