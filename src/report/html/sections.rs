//! A document's blocks under their headlines, and which section is about which workload.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::{
    findings::Mark,
    model::Ref,
    report::document::{Block, Document},
};

pub struct Section<'a> {
    pub headline: Option<(Mark, &'a str)>,
    pub blocks: &'a [Block],
}

pub struct Sections<'a> {
    pub all: Vec<Section<'a>>,
    /// The index of the first section about each workload.
    by_workload: FxHashMap<&'a Ref, usize>,
}

impl<'a> Sections<'a> {
    pub fn of(document: &'a Document) -> Self {
        let parts = document.0.chunk_by(|_, next| !matches!(next, Block::Headline(..) | Block::Footer(_)));
        let mut by_workload = FxHashMap::default();
        let sections = parts.enumerate().map(|(at, part)| match part {
            [Block::Headline(mark, words, workload), blocks @ ..] => {
                if let Some(workload) = workload {
                    by_workload.entry(workload).or_insert(at);
                }
                Section { headline: Some((*mark, words.as_str())), blocks }
            }
            blocks => Section { headline: None, blocks },
        });
        Self { all: sections.collect_vec(), by_workload }
    }

    pub fn about(&self, workload: &Ref) -> Option<usize> {
        self.by_workload.get(workload).copied()
    }
}
