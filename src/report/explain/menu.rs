//! The lists that `--interactive` offers. Every line is safe to show on a terminal.

use itertools::Itertools;

use super::{Explained, pods::Section};
use crate::{cluster::NodeId, escape::escaped, model::Ref, words};

/// A value to choose, under its name and what there is to say of it.
fn aligned<T>(rows: Vec<(T, String, String)>) -> Vec<(T, String)> {
    let width = rows.iter().map(|(_, name, _)| name.len()).max().unwrap_or(0).min(40);
    let line = |name, gist: String| escaped(&format!("{name:<width$}  {}", words::first_line(&gist)));
    rows.into_iter().map(|(value, name, gist)| (value, line(name, gist))).collect()
}

impl Explained<'_> {
    /// The troubled workloads and bare pods.
    pub fn workload_menu(&self) -> Vec<(Ref, String)> {
        let pending = Section::all(self).into_iter().map(|section| (section.subject.clone(), section.gist()));
        let refused = (self.found.workloads.iter()).map(|short| {
            (short.owner.clone(), format!("{} never created", words::count(short.missing, "pod")))
        });
        let failing = self.found.failing().map(|one| (one.owner.clone(), self.failing_gist(one)));
        let rows = pending.chain(refused).chain(failing).unique_by(|(subject, _)| subject.clone());
        aligned(rows.map(|(subject, gist)| (subject.clone(), self.title(&subject), gist)).collect())
    }

    /// All nodes together, then each, nearest to fitting first. Empty if no pod of the subject is looking for one.
    pub fn node_menu(&self, subject: &Ref) -> Vec<(Option<NodeId>, String)> {
        let sections = Section::all(self).into_iter().filter(|section| section.subject == *subject);
        let Some(fit) = sections.filter_map(|section| section.first().fit.as_ref()).next() else {
            return Vec::new();
        };
        let barred = (fit.groups.iter()).map(|group| {
            (&group.nodes, group.reasons.iter().map(|reason| reason.rule()).unique().join(", "))
        });
        let mut rows = vec![(None, "all nodes".to_owned(), "grouped by what bars them".to_owned())];
        for (nodes, gist) in [(&fit.feasible, "fits".to_owned())].into_iter().chain(barred) {
            rows.extend(
                nodes.iter().map(|node| (Some(node), self.cluster.node_name(node).to_string(), gist.clone())),
            );
        }
        aligned(rows)
    }
}
