//! The report of `shrink`.

mod data;
mod text;

use itertools::Itertools;
use serde::Serialize;

use super::{
    Answer, Document, DrainReport, Figures, Shell,
    fixes::FixData,
    html::{Colouring, NodeMap, Shade, Tone},
    not_checked,
};
use crate::{
    analysis::{
        drain, needs,
        shrink::{NodeFinding, RemovalCause, Shrinking},
    },
    cluster::{Cluster, NodeSet},
    findings::{Code, Finding},
    fixes::Fixes,
    model::{Kind, Quantity},
    simulation::{RemovalBlocker, RemovalVerdict, UnknownInput, movable_pods},
    words::{self, Blocker},
};

pub struct ShrinkReport<'a> {
    pub cluster: &'a Cluster,
    pub found: &'a Shrinking,
    pub causes: &'a [RemovalCause<'a>],
    /// For the first of the causes.
    pub fixes: &'a [Fixes],
    pub shell: &'a Shell,
    /// The words of the question, to ask it again.
    pub question: &'a [String],
}

impl Answer for ShrinkReport<'_> {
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
        let with = |verdict| self.with(verdict).map(|one| one.node).collect::<NodeSet>();
        let shade = |tone, meaning: &str, nodes| Shade { tone, meaning: meaning.into(), nodes };
        let verdicts = vec![
            shade(Tone::Fits, "can go, all together", together.clone()),
            shade(Tone::Load(1), "could go, if others stayed", with(RemovalVerdict::Delete).minus(&together)),
            shade(Tone::Load(2), "would be replaced by a cheaper node", with(RemovalVerdict::Replace)),
            shade(Tone::Barred(0), "kept", with(RemovalVerdict::Keep)),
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
        let colourings =
            colourings.into_iter().map(|(title, shades)| Colouring { title, cluster: self.cluster, shades });
        Figures { node_map: NodeMap::of("What becomes of each node", colourings), ..Figures::default() }
    }
}

impl ShrinkReport<'_> {
    /// How many causes the default text has room for.
    pub const MAX_CAUSES: usize = 6;

    fn with(&self, verdict: RemovalVerdict) -> impl Iterator<Item = &NodeFinding> {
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

    /// What would be lost with a node that nothing keeps, and then what the drain of the set would warn of.
    pub fn warnings(&self) -> Vec<Finding> {
        let cluster = self.cluster;
        let losses = self.found.nodes.iter().flat_map(|one| one.losses.iter().map(move |loss| (one, loss)));
        let losses = losses.map(|(NodeFinding { node, removal, .. }, loss)| {
            let Blocker { message, objects, .. } = words::keeps(cluster, *node, removal, loss);
            let name = cluster.node_name(*node);
            let message = match (removal.by, removal.verdict()) {
                (None, _) => format!("nothing keeps {name}, but {message}"),
                (_, RemovalVerdict::Unknown) => format!("the autoscaler may remove {name}, though {message}"),
                _ => format!("the autoscaler would remove {name}, though {message}"),
            };
            let code =
                if matches!(loss, RemovalBlocker::JobFails(_)) { Code::JobFails } else { Code::LocalVolume };
            Finding::warning(
                code,
                message,
                [cluster.node(*node).metadata.reference()].into_iter().chain(objects),
            )
        });
        let of_drain = self.found.together.drain.iter().flat_map(|(plan, found)| {
            let (fixes, shell) = (&Fixes::default(), self.shell);
            let report = DrainReport { cluster, plan, found, fixes, is_inconclusive: false, shell };
            let warnings = report.warnings(drain::risks(cluster, plan, found));
            // Lost data comes before a passing outage.
            warnings.into_iter().sorted_by_key(|warning| warning.code != Code::EmptyDir)
        });
        losses.chain(of_drain).collect()
    }

    /// `is_whole` says that the format shows the fixes of every cause.
    pub fn not_checked(&self, is_whole: bool) -> Vec<Finding> {
        let cluster = self.cluster;
        let pods = self.found.nodes.iter().flat_map(|one| movable_pods(cluster, one.node));
        let pods = pods.map(|pod| &**pod).unique_by(|pod| pod.metadata.controller()).collect_vec();
        let mut entries = not_checked::unread(
            &cluster.coverage,
            needs::of_moves(cluster, &pods).into_iter().chain([(Kind::PersistentVolume, None)]),
        );
        entries.extend(not_checked::unmodelled(cluster, &pods));
        let unknown = self.with(RemovalVerdict::Unknown).filter_map(|one| one.removal.doubt.as_ref());
        entries.extend(unknown.filter(|doubt| matches!(doubt, UnknownInput::Unread(_))).unique().map(
            |doubt| {
                Finding::not_checked(
                    Code::Autoscaler,
                    format!("what the autoscaler would remove: {}", words::doubt(None, doubt)),
                )
            },
        ));
        let mut limit = |message: String| entries.push(Finding::not_checked(Code::LimitReached, message));
        if self.found.together.is_cut_short {
            limit("whether still more nodes can go together: the search stopped at its limit".into());
        }
        let unsearched =
            self.causes[self.fixes.len()..].iter().filter(|cause| cause.keeps().is_a_setting()).count();
        if is_whole && unsearched > 0 {
            limit(format!(
                "fixes for {}: name their nodes to get them",
                words::count(unsearched, "smaller cause")
            ));
        }
        entries
    }
}
