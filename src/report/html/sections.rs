//! A document's blocks under their headlines, and which section is about which workload.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::{
    findings::Mark,
    report::document::{Block, Document},
};

pub struct Section<'a> {
    pub headline: Option<(Mark, &'a str)>,
    pub blocks: &'a [Block],
}

pub struct Sections<'a> {
    pub all: Vec<Section<'a>>,
    /// By a workload's bare name: each section's index, and the subject of its headline.
    by_name: FxHashMap<&'a str, Vec<(usize, &'a str)>>,
}

impl<'a> Sections<'a> {
    pub fn of(document: &'a Document) -> Self {
        let parts = document.0.chunk_by(|_, next| !matches!(next, Block::Headline(..) | Block::Footer(_)));
        let sections = parts.map(|part| match part {
            [Block::Headline(mark, words), blocks @ ..] => {
                Section { headline: Some((*mark, words.as_str())), blocks }
            }
            blocks => Section { headline: None, blocks },
        });
        let all = sections.collect_vec();
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (at, section) in all.iter().enumerate() {
            if let Some((subject, _)) = section.headline.and_then(|(_, words)| words.split_once(": ")) {
                by_name.entry(bare_name(subject)).or_default().push((at, subject));
            }
        }
        Self { all, by_name }
    }

    /// The first section about a workload. `shop/web` finds the headline `deployment/web in shop: …`.
    pub fn about(&self, workload: &str) -> Option<usize> {
        let wanted = parts(workload).counts();
        let has_all = |subject: &str| {
            wanted.iter().all(|(part, times)| parts(subject).filter(|own| own == part).count() >= *times)
        };
        self.by_name.get(bare_name(workload))?.iter().find(|(_, subject)| has_all(subject)).map(|(at, _)| *at)
    }
}

fn parts(workload: &str) -> impl Iterator<Item = &str> {
    workload.split(['/', ' '])
}

fn bare_name(workload: &str) -> &str {
    workload.split(' ').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}
