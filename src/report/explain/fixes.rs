//! Which findings get fixes. They are searched for only when they are about to be shown.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use rayon::prelude::*;

use super::Explained;
use crate::{
    admission::{Refusal, Standing},
    analysis::explain::{PodFinding, Shortfall, Verdict},
    fixes::{self, BlockedPods, Fixes},
    report::{Document, fixes::FixData},
    scheduler::{Reason, Shape},
};

impl Explained<'_> {
    /// In the order of the findings. Replicas share one search.
    pub(super) fn fixes_per_pod(&self) -> Vec<Arc<Fixes>> {
        let key = |one: &PodFinding| {
            let lone = one.pod.metadata.controller().is_none().then(|| one.pod.metadata.name.clone());
            (Shape::of(&one.pod), one.verdict, lone)
        };
        let alike = self.found.pods.iter().into_group_map_by(|one| key(one));
        let found: HashMap<_, _> =
            alike.into_par_iter().map(|(key, pods)| (key, Arc::new(self.pod_fixes(&pods)))).collect();
        self.found.pods.iter().map(|one| found[&key(one)].clone()).collect()
    }

    /// For pods that share a cause.
    fn pod_fixes(&self, pods: &[&PodFinding]) -> Fixes {
        let first = pods[0];
        if !first.blocks() || first.overdue || (first.fit.is_none() && first.verdict != Verdict::Starting) {
            return Fixes::default();
        }
        let (pods, lacks_scheduler) =
            (pods.iter().map(|one| one.pod.clone()).collect(), first.verdict == Verdict::NoScheduler);
        fixes::for_pods(self.cluster, &BlockedPods { pods, uncreated: 0, lacks_scheduler })
    }

    pub(super) fn workload_fixes(&self, short: &Shortfall) -> Fixes {
        // What is not simulated cannot be proved to be cured.
        let is_beyond_us = |refusal: &Refusal| {
            matches!(
                refusal,
                Refusal::BehindUnreadyPod { .. }
                    | Refusal::Recorded { standing: Standing::Reported | Standing::Confirmed, .. }
            )
        };
        if short.refusals.iter().any(is_beyond_us) {
            return Fixes::default();
        }
        fixes::for_pods(
            self.cluster,
            &BlockedPods {
                pods: vec![short.pod.clone().into()],
                uncreated: short.missing,
                lacks_scheduler: false,
            },
        )
    }

    pub(super) fn worded(&self, fixes: &Fixes) -> impl Iterator<Item = FixData> {
        fixes.found.iter().map(|fix| FixData::of(self.cluster, self.shell, fix))
    }

    pub(super) fn tell_fixes(&self, document: &mut Document, pods: &[&PodFinding], wide: bool) {
        let (fixes, first) = (self.pod_fixes(pods), pods[0]);
        crate::report::fixes::tell(document, self.worded(&fixes), wide);
        let nearest = first.fit.as_ref().and_then(|fit| fit.groups.first());
        if let Some(nearest) = nearest.filter(|_| fixes.found.is_empty() && first.verdict == Verdict::Blocked)
        {
            let decisions = nearest.reasons.iter().filter_map(decision).unique().take(2).join(", and ");
            let decisions =
                if decisions.is_empty() { "which of these rules may give way" } else { &decisions };
            let none = if fixes.is_cut_short {
                "The search for a fix stopped at its limit"
            } else {
                "No safe change makes it fit"
            };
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
