//! Whether a node would come for a pod.

use serde::Serialize;

use crate::{
    model::Text,
    simulation::{ScaleUp, ScaleUpVerdict},
};

#[derive(Serialize)]
pub struct ScaleUpData {
    verdict: ScaleUpVerdict,
    pool: Option<Text>,
}

impl ScaleUpData {
    pub fn of(answer: &ScaleUp) -> Self {
        Self { verdict: answer.verdict(), pool: answer.pool().cloned() }
    }
}
