//! What the report says of nodes that are on their way, were declined, or are counted on.

use itertools::Itertools;

use super::Explained;
use crate::{
    analysis::explain::{PodFinding, Verdict},
    cluster::Scaling,
    findings::Mark,
    model::Ref,
    report::{autoscaler, document::Document},
    simulation::ScaleUpVerdict,
    words::{self, truncated_list},
};

impl Explained<'_> {
    fn owners(&self, pods: &[&PodFinding]) -> Vec<Ref> {
        pods.iter().map(|one| self.owner_of(&one.pod)).unique().collect()
    }

    /// Leads the report, since waiting may be all that there is to do.
    pub(super) fn render_nodes_coming(&self, document: &mut Document) {
        let decided =
            self.found.pods.iter().filter_map(|one| Some((one, self.cluster.scaling_for(&one.pod)?)));
        let (pods, decisions): (Vec<_>, Vec<_>) =
            decided.filter(|(_, decision)| decision.scaling == Scaling::Provisioning).unzip();
        let Some(latest) = decisions.iter().max_by_key(|decision| decision.event.time()) else { return };
        let owners = truncated_list(self.owners(&pods).iter().map(|owner| self.title(owner)), 3);
        document.headline(Mark::Doubt, format!("A node is on its way for {owners}."));
        document.paragraph(autoscaler::sentence(self.cluster, latest));
    }

    /// Whether a node would come for these pods, and why none does, if an autoscaler has said.
    pub(super) fn render_scale_up(&self, pods: &[&PodFinding], wide: bool, document: &mut Document) {
        let PodFinding { pod, scale_up, .. } = pods[0];
        let computed =
            scale_up.as_ref().and_then(|answer| words::scale_up_text(self.cluster, pod, answer, wide));
        let is_explained = scale_up.as_ref().is_some_and(|answer| answer.verdict() == ScaleUpVerdict::No);
        let decisions = pods.iter().filter_map(|one| self.cluster.scaling_for(&one.pod));
        let withheld =
            decisions.filter(|decision| decision.scaling != Scaling::Provisioning && (wide || !is_explained));
        let said = withheld.max_by_key(|decision| decision.event.time());
        let said = said.map(|latest| autoscaler::sentence(self.cluster, &latest));
        computed
            .map(|words| words::sentence(&words))
            .into_iter()
            .chain(said)
            .for_each(|text| document.paragraph(text));
    }

    /// An autoscaler that has said nothing matters only to pods that it could help.
    pub(super) fn render_silent_autoscaler(&self, document: &mut Document) {
        let Self { cluster, found, .. } = *self;
        let together = &found.together;
        let is_unanswered = |one: &PodFinding| {
            one.verdict == Verdict::Blocked
                && !one.awaits_node
                && one.scale_up.as_ref().is_none_or(|answer| answer.is_unread())
                && together.is_helped(&one.pod)
                && cluster.scaling_for(&one.pod).is_none()
        };
        if !together.nodes_needed.is_empty()
            && found.pods.iter().any(is_unanswered)
            && let Some(present) = cluster.autoscaler()
        {
            let name = autoscaler::name(present);
            document.headline(
                Mark::Doubt,
                format!("{name} runs here and may add nodes, but has announced none."),
            );
        }
    }
}
