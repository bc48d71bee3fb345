//! Calls into the CEL library, one operator or function at a time.

use kube::core::cel::{
    KubeCelExt,
    cel::{
        Context, ExecutionError, IdedExpr,
        common::ast::{CallExpr, Expr},
    },
};

use super::{Failure, Value};
use crate::panics;

thread_local! {
    static FUNCTIONS: Context<'static> = Context::default().with_all();
}

pub fn call(function: &str, target: Option<Value>, arguments: Vec<Value>) -> Result<Value, Failure> {
    let result = FUNCTIONS.with(|functions| {
        guarded(|| {
            let mut scope = functions.new_inner_scope();
            let mut bind = |(index, value): (usize, Value)| {
                let name = index.to_string();
                scope.add_variable_from_value(&name, value);
                IdedExpr { id: 0, expr: Expr::Ident(name) }
            };
            let target = target.map(|target| Box::new(bind((0, target))));
            let args = (1..).zip(arguments).map(bind).collect();
            let call = Expr::Call(CallExpr { func_name: function.into(), target, args });
            Value::resolve(&IdedExpr { id: 0, expr: call }, &scope)
        })
    });
    result?.map_err(|error| failure(function, error))
}

pub fn has(function: &str) -> bool {
    !matches!(call(function, None, Vec::new()), Err(Failure::Undeclared(_)))
}

/// The library's own messages print values, in Rust's notation.
fn failure(function: &str, error: ExecutionError) -> Failure {
    Failure::Error(match error {
        ExecutionError::UndeclaredReference(name) => return Failure::Undeclared(name.to_string()),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "divides by zero".into(),
        ExecutionError::Overflow(..) => "computes a number that is out of range".into(),
        ExecutionError::FunctionError { .. } => format!("gives {function}() a value that it does not take"),
        // The library lacks some of the overloads that Kubernetes has.
        _ => return Failure::Unsupported,
    })
}

/// The library panics on some input, such as a time that is out of range.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    panics::contained(work).ok_or(Failure::Unsupported)
}
