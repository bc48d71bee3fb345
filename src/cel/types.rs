//! `type(value)`, and the names of types that it is compared with.

use std::sync::Arc;

use kube::core::cel::cel::objects::Opaque;

use super::Value;

const NAMES: [&str; 9] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"];

#[derive(Debug, PartialEq, Eq)]
struct Type(&'static str);

impl Opaque for Type {
    fn runtime_type_name(&self) -> &str {
        "type"
    }
}

pub fn named(name: &str) -> Option<Value> {
    let name = NAMES.into_iter().find(|known| *known == name)?;
    Some(Value::Opaque(Arc::new(Type(name))))
}

pub fn of(value: &Value) -> Option<Value> {
    named(match value {
        Value::Bool(_) => "bool",
        Value::Bytes(_) => "bytes",
        Value::Float(_) => "double",
        Value::Int(_) => "int",
        Value::List(_) => "list",
        Value::Map(_) => "map",
        Value::Null => "null_type",
        Value::String(_) => "string",
        Value::UInt(_) => "uint",
        _ => return None,
    })
}
