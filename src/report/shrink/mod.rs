//! The report of `shrink`.

mod data;
mod text;

use itertools::Itertools;
use serde::Serialize;

use super::{
    Answer, Document, Figures, Shell,
    fixes::FixData,
    html::{Colouring, NodeMap, Shade, Tone, Total},
};
use crate::{
    analysis::shrink::{NodeFinding, RemovalCause, Shrinking},
    cluster::{Cluster, NodeSet},
    findings::{Finding, Mark},
    fixes::Fixes,
    model::Quantity,
    simulation::{RemovalBlocker, RemovalVerdict},
    words::{self, Blocker},
};

pub struct ShrinkReport<'a> {
    pub cluster: &'a Cluster,
    pub found: &'a Shrinking,
    pub causes: Vec<RemovalCause<'a>>,
    /// By the index in `causes`. Later causes may have no entry.
    pub fixes: &'a [Fixes],
    pub shell: &'a Shell,
    /// The words of the question, to ask it again.
    pub question: &'a [String],
}

impl Answer for ShrinkReport<'_> {
    const TITLE: &'static str = "Nodes that could go";

    fn data(&self) -> impl Serialize {
        data::of(self)
    }

    fn document(&self, warnings: &[&Finding], wide: bool) -> Document {
        let mut document = text::of(self, warnings, wide);
        document.shorten_node_names(self.cluster);
        document
    }

    fn figures(&self) -> Figures {
        let together: NodeSet = self.found.together.removable.iter().copied().collect();
        let with = |verdict| self.nodes_with(verdict).map(|one| one.node).collect::<NodeSet>();
        let shade = |tone, meaning: &str, nodes| Shade { tone, meaning: meaning.into(), nodes };
        let verdicts = vec![
            shade(Tone::Fits, "can go, all together", together.clone()),
            shade(Tone::Load(1), "could go, if others stayed", with(RemovalVerdict::Delete).minus(&together)),
            shade(Tone::Load(2), "would be replaced by a cheaper node", with(RemovalVerdict::Replace)),
            shade(Tone::Load(0), "has to stay", with(RemovalVerdict::Keep)),
            shade(Tone::Closed, "unknown", with(RemovalVerdict::Unknown)),
        ];
        let causes = self.causes.iter().map(|cause| {
            let meaning = self.blocker(cause).text();
            (
                words::first_line(&meaning),
                vec![Shade { tone: Tone::Barred(0), meaning, nodes: cause.nodes.iter().copied().collect() }],
            )
        });
        let colourings = [("Verdicts".into(), verdicts)].into_iter().chain(causes).collect_vec();
        let colourings = colourings.into_iter().map(|(title, shades)| Colouring {
            title,
            workload: None,
            cluster: self.cluster,
            shades,
        });
        let totals = vec![
            Total::of(together.len(), "can go together", Mark::Good),
            Total::of(with(RemovalVerdict::Delete).minus(&together).len(), "could go instead", Mark::Good),
            Total::of(self.nodes_with(RemovalVerdict::Replace).count(), "would be replaced", Mark::Good),
            Total::of(self.nodes_with(RemovalVerdict::Keep).count(), "must stay", Mark::Doubt),
            Total::of(self.nodes_with(RemovalVerdict::Unknown).count(), "unknown", Mark::Doubt),
        ];
        Figures {
            totals,
            node_map: NodeMap::of("Which nodes can go", "this does not concern it", colourings),
            ..Figures::default()
        }
    }
}

impl ShrinkReport<'_> {
    /// How many causes the default text has room for.
    pub const MAX_CAUSES: usize = 6;

    fn nodes_with(&self, verdict: RemovalVerdict) -> impl Iterator<Item = &NodeFinding> {
        self.found.nodes.iter().filter(move |one| one.removal.verdict() == verdict)
    }

    fn blocker(&self, cause: &RemovalCause) -> Blocker {
        let (one, keeps) = cause.instances[0];
        let mut blocker = words::keeps(self.cluster, one.node, &one.removal, keeps);
        let volumes = cause.instances.iter().filter_map(|(_, keeps)| match keeps {
            RemovalBlocker::LastToReach(volume) => Some(&**volume),
            _ => None,
        });
        if let volumes @ [_, _, ..] = &volumes.collect::<Vec<_>>()[..] {
            blocker.message = words::last_to_reach(volumes);
            blocker.objects = volumes.iter().map(|volume| volume.metadata.reference()).collect();
        }
        blocker
    }

    fn fixes_for(&self, cause: usize) -> impl Iterator<Item = FixData> {
        let found = self.fixes.get(cause).into_iter().flat_map(|fixes| &fixes.found);
        found.map(|fix| FixData::of(self.cluster, self.shell, fix))
    }

    /// What the nodes that can all go have allocatable.
    fn freed(&self, resource: &str) -> Quantity {
        let nodes = self.found.together.removable.iter().map(|node| self.cluster.node(*node));
        let amounts = nodes.filter_map(|node| node.status.allocatable.get(resource));
        Quantity::from_milli(resource, amounts.map(Quantity::milli).sum())
    }
}
