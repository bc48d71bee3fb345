//! CEL selectors. Each is compiled once, and run once on each device.

use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use rustc_hash::FxHashMap;

use crate::{
    cel::{self, Budget, Failure, Program, Value},
    model::{Device, DeviceAttribute, ResourceSlice, ResourceSliceSpec, Text, qualified},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Selected {
    Yes,
    No,
    /// It reads this attribute or capacity, which the device lacks. The scheduler takes that for an error.
    Lacks(Text),
    /// It cannot be evaluated here, or was cut short.
    Unknown,
}

/// The key is a slice's address, which the weak reference keeps from being used again.
type Answers = FxHashMap<usize, (Weak<ResourceSlice>, Arc<[Selected]>)>;

pub struct Selector {
    pub expression: Text,
    program: Option<Program>,
    /// A selector that hit its limit is not run again, because a cluster can have very many devices.
    is_over_budget: AtomicBool,
    answers: Mutex<Answers>,
}

type Domains = HashMap<String, HashMap<String, Value>>;

impl Selector {
    pub fn of(expression: &Text) -> Arc<Self> {
        static COMPILED: LazyLock<Mutex<FxHashMap<Text, Arc<Selector>>>> = LazyLock::new(Mutex::default);
        let compile = || {
            let program = Program::compile(expression).ok();
            let (is_over_budget, answers) = Default::default();
            Arc::new(Self { expression: expression.clone(), program, is_over_budget, answers })
        };
        let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        compiled.entry(expression.clone()).or_insert_with(compile).clone()
    }

    /// One answer for each device of the slice.
    pub fn select(&self, slice: &Arc<ResourceSlice>) -> Arc<[Selected]> {
        let ResourceSliceSpec { driver, devices, .. } = &slice.spec;
        let mut budget = Budget::default();
        let run = || {
            (
                Arc::downgrade(slice),
                devices.iter().map(|device| self.run(driver, device, &mut budget)).collect(),
            )
        };
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        // Before the map grows, it forgets the slices of clusters that have been dropped.
        if answers.len() == answers.capacity() {
            answers.retain(|_, (slice, _)| slice.strong_count() > 0);
            let live = answers.len();
            answers.reserve(live);
        }
        answers.entry(Arc::as_ptr(slice).addr()).or_insert_with(run).1.clone()
    }

    fn run(&self, driver: &str, device: &Device, budget: &mut Budget) -> Selected {
        let program = self.program.as_ref().filter(|_| !self.is_over_budget.load(Ordering::Relaxed));
        let Some(program) = program else { return Selected::Unknown };
        let attributes = device.attributes.iter().map(|(name, value)| (name, attribute(value)));
        let capacity = device.capacity.iter().map(|(name, capacity)| {
            (name, capacity.value.as_ref().and_then(|value| cel::from_text("quantity", value.text())))
        });
        let (Some(mut attributes), Some(mut capacity)) =
            (by_domain(driver, attributes), by_domain(driver, capacity))
        else {
            return Selected::Unknown;
        };
        // In Kubernetes an unknown domain is an empty map, so a missing key is first tried as one.
        let mut tried = Vec::new();
        loop {
            let fields = HashMap::from([
                ("driver", Value::from(driver)),
                ("attributes", attributes.clone().into()),
                ("capacity", capacity.clone().into()),
                ("allowMultipleAllocations", Value::Bool(device.allow_multiple_allocations)),
            ]);
            match program.evaluate(&[("device", fields.into())], budget) {
                Ok(Value::Bool(true)) => return Selected::Yes,
                Ok(Value::Bool(false)) => return Selected::No,
                Err(Failure::NoSuchKey(key)) if tried.contains(&key) => {
                    return Selected::Lacks(key.as_str().into());
                }
                Err(Failure::NoSuchKey(key)) if tried.len() < 16 => {
                    attributes.entry(key.clone()).or_default();
                    capacity.entry(key.clone()).or_default();
                    tried.push(key);
                }
                Err(Failure::OverBudget(_)) => {
                    self.is_over_budget.store(true, Ordering::Relaxed);
                    return Selected::Unknown;
                }
                _ => return Selected::Unknown,
            }
        }
    }
}

fn attribute(DeviceAttribute { int, bool, string, version }: &DeviceAttribute) -> Option<Value> {
    let plain = int.map(Value::Int).or(bool.map(Value::Bool)).or_else(|| string.as_deref().map(Value::from));
    plain.or_else(|| cel::from_text("semver", version.as_ref()?))
}

/// None if a value is of a type that is not modelled.
fn by_domain<'a>(driver: &str, values: impl Iterator<Item = (&'a Text, Option<Value>)>) -> Option<Domains> {
    let mut domains = Domains::new();
    for (name, value) in values {
        let (domain, name) = qualified(driver, name);
        domains.entry(domain.into()).or_default().insert(name.into(), value?);
    }
    Some(domains)
}
