//! The fixes for a group of pods, or what is left to decide where there is none.

use itertools::Itertools;

use super::Explained;
use crate::{
    analysis::explain::{PodFinding, Verdict},
    fixes::Fixes,
    report::{Document, fixes::FixData},
    scheduler::Reason,
    words,
};

impl Explained<'_> {
    pub(super) fn pod_fixes(&self, one: &PodFinding) -> Option<&Fixes> {
        self.fixes.pods.get(&one.pod.metadata.reference()).map(|fixes| &**fixes)
    }

    pub(super) fn worded(&self, fixes: Option<&Fixes>) -> impl Iterator<Item = FixData> {
        fixes.into_iter().flat_map(|fixes| &fixes.found).map(|fix| FixData::of(self.cluster, self.shell, fix))
    }

    pub(super) fn render_fixes(&self, document: &mut Document, first: &PodFinding, wide: bool) {
        let Some(fixes) = self.pod_fixes(first) else { return };
        crate::report::fixes::render(document, self.worded(Some(fixes)), wide);
        let nearest = first.fit.as_ref().and_then(|fit| fit.groups.first());
        if let Some(nearest) = nearest.filter(|_| {
            fixes.found.is_empty() && first.verdict == Verdict::Blocked && first.unprepared_node().is_none()
        }) {
            // The cause already says what to change.
            if nearest
                .reasons
                .iter()
                .any(|reason| words::mutation_behind(self.cluster, &first.pod, reason).is_some())
            {
                return;
            }
            let decisions = nearest.reasons.iter().filter_map(decision).unique().take(2).join(", and ");
            let decisions =
                if decisions.is_empty() { "which of these rules may give way" } else { &decisions };
            let none = if fixes.is_cut_short { "No fix was found" } else { "No safe change makes it fit" };
            document.paragraph(format!("{none}. Somebody has to decide {decisions}."));
        }
    }
}

fn decision(reason: &Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::Taint(taint) if taint.is_system() => "whether to mend these nodes or add others",
        Reason::VolumeAffinity { .. } | Reason::VolumeZone { .. } => {
            "whether to bring up a node where the volume is, or move its data"
        }
        Reason::Claim(..) | Reason::NoVolume(..) => "what storage the claim should get",
        Reason::Insufficient(shortage) if shortage.too_small => {
            "whether to add a node that has what the pod asks for"
        }
        Reason::Insufficient(_) | Reason::AttachLimit { .. } => {
            "what may leave the node to make room, or whether this pod deserves a higher priority"
        }
        Reason::Port { .. } | Reason::ClaimInUse { .. } | Reason::DiskInUse { .. } | Reason::Repelled(_) => {
            "which of the two pods gives way"
        }
        _ => return None,
    })
}
