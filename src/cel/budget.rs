//! What an expression may spend. A step is one operation, or 16 bytes that it reads or builds.

use std::sync::Arc;

use kube::core::cel::cel::objects::Key;
use rustc_hash::FxHashMap;

use super::{Value, as_optional, pattern};

/// The API server allows a device selector 10 KiB.
pub const MAX_SOURCE_BYTES: usize = 16 << 10;
/// The nesting of an expression or a value. The API server's parser has the same limit.
pub const MAX_DEPTH: usize = 250;
/// The size of a value that an expression builds. An API request has 3 MiB at most.
pub const MAX_VALUE_BYTES: usize = 4 << 20;
/// The API server has the same two figures, in a unit much like a step.
pub const MAX_STEPS: usize = 1_000_000;
pub const MAX_STEPS_PER_OBJECT: usize = 10_000_000;
/// Also what any value counts for, beside its contents.
pub const STEP_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Length,
    Depth,
    Size,
    Steps,
    StepsPerObject,
}

/// Shared by all the expressions that judge one object.
#[derive(Default)]
pub struct Budget {
    spent: usize,
    /// What had been spent when the current evaluation started.
    spent_before: usize,
    /// The size of each pattern whose compilation has been paid for.
    patterns: FxHashMap<Arc<String>, usize>,
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.spent > MAX_STEPS_PER_OBJECT
    }

    pub(super) fn start_evaluation(&mut self) {
        self.spent_before = self.spent;
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), Limit> {
        // Refused work is not charged, so the object's other expressions keep their budget.
        self.spent = self.spent.saturating_add(steps).min(self.spent_before + MAX_STEPS + 1);
        if self.is_spent() {
            Err(Limit::StepsPerObject)
        } else if self.spent - self.spent_before > MAX_STEPS {
            Err(Limit::Steps)
        } else {
            Ok(())
        }
    }

    /// Charges for traversing a whole value, and returns its size in bytes.
    pub(super) fn read(&mut self, value: &Value) -> Result<usize, Limit> {
        self.read_below(value, 0)
    }

    fn read_below(&mut self, value: &Value, depth: usize) -> Result<usize, Limit> {
        if depth > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        let (mut shallow, mut inner) = (STEP_BYTES, 0);
        match value {
            Value::String(text) => shallow += text.len(),
            Value::Bytes(bytes) => shallow += bytes.len(),
            Value::List(items) => {
                for item in items.iter() {
                    inner += self.read_below(item, depth + 1)?;
                }
            }
            Value::Map(map) => {
                for (key, field) in map.map.iter() {
                    shallow += if let Key::String(key) = key { key.len() } else { 0 };
                    inner += self.read_below(field, depth + 1)?;
                }
            }
            _ => {
                if let Some(Some(held)) = as_optional(value) {
                    inner = self.read_below(held, depth + 1)?;
                }
            }
        }
        self.spend(shallow / STEP_BYTES)?;
        Ok(shallow + inner)
    }

    /// Charges for a value that has just been built.
    pub(super) fn keep(&mut self, value: Value) -> Result<Value, Limit> {
        fits(self.read(&value)?)?;
        Ok(value)
    }

    /// Charges for compiling the pattern, once, and for a search of the text.
    pub(super) fn search(&mut self, source: &Arc<String>, text: &str) -> Result<(), Limit> {
        let size = match self.patterns.get(source) {
            Some(size) => *size,
            None => {
                self.spend(200 + 10 * source.len())?;
                let size = pattern::expanded_size(source);
                self.spend(size.saturating_mul(4))?;
                self.patterns.insert(source.clone(), size);
                size
            }
        };
        self.spend((source.len() + text.len().saturating_mul(1 + size / 100)) / STEP_BYTES)
    }
}

pub(super) fn fits(bytes: usize) -> Result<(), Limit> {
    if bytes > MAX_VALUE_BYTES { Err(Limit::Size) } else { Ok(()) }
}
