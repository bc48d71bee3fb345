//! A document's blocks under their headlines, and which sections each row of its table of workloads opens on.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    findings::Mark,
    model::Ref,
    report::document::{Block, Document, OnPage},
};

pub struct Section<'a> {
    pub headline: Option<(Mark, &'a str)>,
    pub workload: Option<&'a Ref>,
    pub blocks: &'a [Block],
}

pub struct Sections<'a> {
    pub all: Vec<Section<'a>>,
    by_workload: FxHashMap<&'a Ref, Vec<usize>>,
    by_row: Vec<Vec<usize>>,
    in_rows: FxHashSet<usize>,
}

impl<'a> Sections<'a> {
    pub fn of(document: &'a Document) -> Self {
        let parts = document.0.chunk_by(|_, next| !matches!(next, Block::Headline(..) | Block::Footer(_)));
        let sections = parts.map(|part| match part {
            [Block::Headline(mark, words, workload), blocks @ ..] => {
                Section { headline: Some((*mark, words.as_str())), workload: workload.as_ref(), blocks }
            }
            blocks => Section { headline: None, workload: None, blocks },
        });
        let all = sections.collect_vec();
        let mut by_workload = FxHashMap::<_, Vec<_>>::default();
        for (at, section) in all.iter().enumerate() {
            section
                .workload
                .into_iter()
                .for_each(|workload| by_workload.entry(workload).or_default().push(at));
        }
        let rows = document.0.iter().find_map(|block| match block {
            Block::Table { on_page: OnPage::Linked(workloads), .. } => Some(&workloads[..]),
            _ => None,
        });
        let rows = rows.unwrap_or_default();
        let (counts, mut seen) = (rows.iter().counts(), FxHashMap::<_, usize>::default());
        // A workload with one row has all its sections there. With several, each row has its own.
        let of_row = |workload| {
            let (indices, earlier) =
                (by_workload.get(workload).map_or(&[][..], Vec::as_slice), seen.entry(workload).or_default());
            *earlier += 1;
            if counts[workload] == 1 {
                indices.to_vec()
            } else {
                Vec::from_iter(indices.get(*earlier - 1).copied())
            }
        };
        let by_row = rows.iter().map(of_row).collect_vec();
        Self { in_rows: by_row.iter().flatten().copied().collect(), all, by_workload, by_row }
    }

    pub fn of_row(&self, row: usize) -> &[usize] {
        &self.by_row[row]
    }

    pub fn is_in_row(&self, section: usize) -> bool {
        self.in_rows.contains(&section)
    }

    /// The section about a workload that has this many others before it.
    pub fn about(&self, workload: &Ref, earlier: usize) -> Option<usize> {
        self.by_workload.get(workload)?.get(earlier).copied()
    }
}
