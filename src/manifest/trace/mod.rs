//! From a field of built output back to the line that set it.

mod kustomize;
mod template;
mod values;

use std::{cell::LazyCell, sync::Arc};

pub use kustomize::{Layer, Role};
pub use template::{Chart, helm_template};
pub use values::GivenValues;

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
        if matches!(self.sources, Sources::None) && self.deployed_by.is_none() {
            return;
        }
        let Self { text, manifests, diagnostics, sources, deployed_by, .. } = self;
        // Checking has changed the trees.
        let (built, starts) =
            (LazyCell::new(|| File::read(String::new(), text.clone())), document_starts(text));
        let owned = manifests.iter_mut().flat_map(|manifest| &mut manifest.diagnostics);
        for found in owned.chain(diagnostics).filter(|found| found.origin.is_none()) {
            let traced = (found.span != Span::default())
                .then(|| sources.find(&built, || &starts, &found.path, found.span));
            found.origin = traced.flatten().or_else(|| deployed_by.clone());
        }
    }

    pub fn origin_of(&self, index: usize, path: &str) -> Option<Origin> {
        if matches!(self.sources, Sources::None) {
            return None;
        }
        let starts = LazyCell::new(|| document_starts(&self.text));
        self.sources.find(self, || &starts, path, self.manifests[index].span_of(path))
    }

    /// The documents of a kustomization that may have gone into an object, the last first.
    pub fn layers_of(&self, index: usize) -> impl Iterator<Item = &Layer> {
        let layers = if let Sources::Kustomize(layers) = &self.sources { &layers[..] } else { &[] };
        layers.iter().rev().filter(move |layer| layer.likeness(&self.manifests[index]).is_some())
    }
}

impl Sources {
    fn find<'a>(
        &self,
        built: &File,
        starts: impl FnOnce() -> &'a Vec<usize>,
        path: &str,
        span: Span,
    ) -> Option<Origin> {
        match self {
            Self::None => None,
            Self::Kustomize(layers) => {
                let at = built.manifests.partition_point(|manifest| manifest.root.span.start <= span.start);
                kustomize::origin(layers, &built.manifests[at.checked_sub(1)?], path, span)
            }
            Self::Chart(chart) => {
                let starts = starts();
                let next =
                    starts.partition_point(|start| *start <= span.start as usize).min(starts.len() - 1);
                let start = starts[next.checked_sub(1)?];
                chart.origin(&built.text[start..starts[next]], span, start)
            }
        }
    }
}
