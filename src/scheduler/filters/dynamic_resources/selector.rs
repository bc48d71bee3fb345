//! CEL selectors. Each is compiled once, and run once on each device.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use kube::core::cel::{
    KubeCelExt,
    cel::{Context, ExecutionError, Program, Value},
};
use rustc_hash::FxHashMap;

use crate::model::*;

#[derive(Clone, Debug, PartialEq)]
pub enum Selected {
    Yes,
    No,
    /// It reads this attribute or capacity, which the device lacks. The scheduler takes that for an error.
    Lacks(Text),
    /// The CEL library cannot evaluate it.
    Unknown,
}

/// The slice is kept so that its address, which is the key, stays its own.
type Answers = FxHashMap<usize, (Arc<ResourceSlice>, Arc<[Selected]>)>;

pub struct Selector {
    pub expression: Text,
    program: Option<Program>,
    answers: Mutex<Answers>,
}

thread_local! {
    static FUNCTIONS: Context<'static> = Context::default().with_all();
}

type Domains = HashMap<String, HashMap<String, Value>>;

impl Selector {
    pub fn of(expression: &Text) -> Arc<Self> {
        static COMPILED: LazyLock<Mutex<FxHashMap<Text, Arc<Selector>>>> = LazyLock::new(Mutex::default);
        let compile = || {
            let program = Program::compile(expression).ok();
            Arc::new(Self { expression: expression.clone(), program, answers: Mutex::default() })
        };
        let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        compiled.entry(expression.clone()).or_insert_with(compile).clone()
    }

    /// One answer for each device of the slice.
    pub fn select(&self, slice: &Arc<ResourceSlice>) -> Arc<[Selected]> {
        let ResourceSliceSpec { driver, devices, .. } = &slice.spec;
        let run = || (slice.clone(), devices.iter().map(|device| self.run(driver, device)).collect());
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        answers.entry(Arc::as_ptr(slice).addr()).or_insert_with(run).1.clone()
    }

    fn run(&self, driver: &str, device: &Device) -> Selected {
        let Some(program) = &self.program else { return Selected::Unknown };
        let attributes = device.attributes.iter().map(|(name, value)| (name, attribute(value)));
        let capacity = device.capacity.iter().map(|(name, capacity)| {
            (name, capacity.value.as_ref().and_then(|value| parsed(&QUANTITY, value.text())))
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
            match execute(program, "device", fields.into()) {
                Ok(Value::Bool(true)) => return Selected::Yes,
                Ok(Value::Bool(false)) => return Selected::No,
                Err(ExecutionError::NoSuchKey(key)) if tried.contains(&key) => {
                    return Selected::Lacks(key.as_str().into());
                }
                Err(ExecutionError::NoSuchKey(key)) if tried.len() < 16 => {
                    attributes.entry(key.to_string()).or_default();
                    capacity.entry(key.to_string()).or_default();
                    tried.push(key);
                }
                _ => return Selected::Unknown,
            }
        }
    }
}

fn execute(program: &Program, name: &str, value: Value) -> Result<Value, ExecutionError> {
    FUNCTIONS.with(|functions| {
        let mut scope = functions.new_inner_scope();
        scope.add_variable_from_value(name, value);
        program.execute(&scope)
    })
}

// The library's quantities and versions can only be made from within CEL.
static QUANTITY: LazyLock<Option<Program>> = LazyLock::new(|| Program::compile("quantity(text)").ok());
static SEMVER: LazyLock<Option<Program>> = LazyLock::new(|| Program::compile("semver(text)").ok());

fn parsed(parser: &Option<Program>, text: &str) -> Option<Value> {
    execute(parser.as_ref()?, "text", text.into()).ok()
}

fn attribute(DeviceAttribute { int, bool, string, version }: &DeviceAttribute) -> Option<Value> {
    let plain = int.map(Value::Int).or(bool.map(Value::Bool)).or_else(|| string.as_deref().map(Value::from));
    plain.or_else(|| parsed(&SEMVER, version.as_ref()?))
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
