//! From a field of built output back to the line that set it.

mod kustomize;
mod template;

use std::{cell::LazyCell, sync::Arc};

pub use kustomize::{Layer, Role};
pub use template::{Chart, helm_template};

use super::{File, Span, document_starts};

/// A file that a person edits.
#[derive(Debug, PartialEq)]
pub struct Written {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub file: Arc<Written>,
    pub span: Span,
}

pub enum Sources {
    /// It is its own source.
    None,
    /// In the order in which kustomize applies them.
    Kustomize(Vec<Layer>),
    Chart(Chart),
}

impl File {
    /// Gives each finding its origin, where one can be found.
    pub fn trace(&mut self) {
        if matches!(self.sources, Sources::None) {
            return;
        }
        let Self { text, manifests, diagnostics, sources, .. } = self;
        // Checking has changed the trees.
        let (built, starts) =
            (LazyCell::new(|| File::read(String::new(), text.clone())), document_starts(text));
        let owned = manifests.iter_mut().flat_map(|manifest| &mut manifest.diagnostics);
        for found in owned.chain(diagnostics).filter(|found| found.span != Span::default()) {
            found.origin = sources.find(&built, &starts, &found.path, found.span);
        }
    }

    pub fn origin_of(&self, index: usize, path: &str) -> Option<Origin> {
        if matches!(self.sources, Sources::None) {
            return None;
        }
        self.sources.find(self, &document_starts(&self.text), path, self.manifests[index].span_of(path))
    }
}

impl Sources {
    fn find(&self, built: &File, starts: &[usize], path: &str, span: Span) -> Option<Origin> {
        match self {
            Self::None => None,
            Self::Kustomize(layers) => {
                let at = built.manifests.partition_point(|manifest| manifest.root.span.start <= span.start);
                kustomize::origin(layers, &built.manifests[at.checked_sub(1)?], path, span)
            }
            Self::Chart(chart) => {
                let next =
                    starts.partition_point(|start| *start <= span.start as usize).min(starts.len() - 1);
                let start = starts[next.checked_sub(1)?];
                chart.origin(&built.text[start..starts[next]], span, start)
            }
        }
    }
}
