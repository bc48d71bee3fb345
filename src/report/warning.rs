//! What deserves attention, but blocks nothing.

use serde::Serialize;

use crate::model::Ref;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Warning {
    /// What `--fail-on` and `--ignore` know it by.
    pub code: &'static str,
    pub message: String,
    pub objects: Vec<Ref>,
}

impl Warning {
    pub fn new(
        code: &'static str,
        message: impl Into<String>,
        objects: impl IntoIterator<Item = Ref>,
    ) -> Self {
        Self { code, message: message.into(), objects: objects.into_iter().collect() }
    }

    pub(super) fn sentence(&self) -> String {
        format!("Warning ({}): {}.", self.code, self.message)
    }
}
