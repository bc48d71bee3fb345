//! Operators and functions: what each costs, and those in which the library departs from Kubernetes.

use std::sync::Arc;

use kube::core::cel::cel::{common::ast::operators, objects::Key};

use super::{
    Budget, Failure, Limit, Value, as_optional,
    budget::{STEP_BYTES, fits},
    library, optional, partial, pattern, types,
};

/// Handing values to the library and back takes as long as several plain steps.
const LIBRARY_CALL_STEPS: usize = 4;
/// The library's quantities overflow in silence when they are this many powers of ten apart from 1.
const MAX_QUANTITY_EXPONENT: u32 = 18;

/// These do not look inside a list's items, which may thus be partly known.
const MOVES_ITEMS: [&str; 6] = [operators::ADD, "first", "flatten", "last", "reverse", "slice"];

pub fn call(
    function: &str,
    target: Option<Value>,
    arguments: Vec<Value>,
    budget: &mut Budget,
) -> Result<Value, Failure> {
    let operands: Vec<_> = target.iter().chain(&arguments).collect();
    if let Some(value) = call_without_library(function, &operands, budget)? {
        return Ok(value);
    }
    let sizes = operands.iter().map(|operand| budget.read(operand)).collect::<Result<Vec<_>, _>>()?;
    budget.spend(LIBRARY_CALL_STEPS)?;
    if !MOVES_ITEMS.contains(&function) {
        operands.iter().copied().try_for_each(partial::require_whole)?;
    }
    check_cost(function, &operands, &sizes, budget)?;
    Ok(budget.keep(library::call(function, target, arguments)?)?)
}

/// None for what is left to the library.
fn call_without_library(
    function: &str,
    operands: &[&Value],
    budget: &mut Budget,
) -> Result<Option<Value>, Failure> {
    Ok(Some(match (function, operands) {
        (operators::LOGICAL_NOT, [Value::Bool(value)]) => Value::Bool(!value),
        (operators::EQUALS | operators::NOT_EQUALS, [left, right]) => {
            // A comparison ends with the shorter side, and the right one is more often a constant.
            budget.read(right)?;
            if **left != Value::Null && **right != Value::Null {
                partial::require_content(left).and_then(|()| partial::require_content(right))?;
            }
            if std::mem::discriminant(*left) == std::mem::discriminant(*right)
                && !is_empty(left)
                && !is_empty(right)
            {
                budget.read(left)?;
                partial::require_whole(left).and_then(|()| partial::require_whole(right))?;
            }
            Value::Bool((left == right) == (function == operators::EQUALS))
        }
        (operators::IN, [item, list @ Value::List(items)]) => {
            budget.read(list)?;
            budget.read(item)?;
            partial::require_whole(item).and_then(|()| partial::require_whole(list))?;
            Value::Bool(items.contains(item))
        }
        (operators::IN, [key, map @ Value::Map(_)]) => Value::Bool(member(map, key, budget)?.is_some()),
        (operators::INDEX, [holder, key]) => select(holder, key, budget)?,
        (operators::OPT_INDEX | operators::OPT_SELECT, [holder, key]) => {
            optional(member(holder, key, budget)?)
        }
        ("size", [Value::List(items)]) => Value::Int(items.len() as i64),
        ("size", [Value::Map(map)]) => {
            partial::require_keys(map).map(|()| Value::Int(map.map.len() as i64))?
        }
        ("dyn", [value]) => (*value).clone(),
        ("type", [value]) => types::of(value).ok_or(Failure::Unsupported)?,
        ("string", [Value::Bool(value)]) => value.to_string().into(),
        ("bool", [value @ Value::Bool(_)]) => (*value).clone(),
        ("bool", [Value::String(text)]) => match text.as_str() {
            "1" | "t" | "true" | "True" | "TRUE" => Value::Bool(true),
            "0" | "f" | "false" | "False" | "FALSE" => Value::Bool(false),
            _ => return Err(Failure::Error("gives bool() a value that it does not take".into())),
        },
        ("optional.of", [value]) => budget.keep(optional(Some((*value).clone())))?,
        ("hasValue" | "value" | "orValue" | "or", [holder, rest @ ..]) => {
            match (function, as_optional(holder), rest) {
                ("hasValue", Some(held), []) => Value::Bool(held.is_some()),
                ("value", Some(Some(held)), []) | ("orValue", Some(Some(held)), [_]) => held.clone(),
                ("or", Some(Some(_)), [_]) => (*holder).clone(),
                ("orValue" | "or", Some(None), [other]) => (*other).clone(),
                _ => return Ok(None),
            }
        }
        // The library counts a string's bytes.
        ("size", [string @ Value::String(text)]) => {
            budget.read(string)?;
            Value::Int(text.chars().count() as i64)
        }
        // The library compiles a pattern on each call, and not as Go does.
        ("matches" | "find" | "findAll", [Value::String(text), Value::String(source), rest @ ..]) => {
            budget.search(source, text)?;
            let regex = pattern::compiled(source).ok_or(Failure::Unsupported)?;
            let count = match (function, rest) {
                ("matches", []) => return Ok(Some(Value::Bool(regex.is_match(text)))),
                ("find", []) => return Ok(Some(regex.find(text).map_or("", |found| found.as_str()).into())),
                ("findAll", []) => usize::MAX,
                ("findAll", [Value::Int(count)]) => usize::try_from(*count).unwrap_or(usize::MAX),
                _ => return Err(Failure::wrong_type()),
            };
            let mut all = Vec::new();
            for found in regex.find_iter(text).take(count) {
                // Each search may run to the end of the text.
                budget.search(source, &text[found.end()..])?;
                all.push(budget.keep(found.as_str().into())?);
            }
            budget.keep(Value::List(Arc::new(all)))?
        }
        _ => return Ok(None),
    }))
}

fn is_empty(value: &Value) -> bool {
    matches!(value, Value::List(items) if items.is_empty()) || matches!(as_optional(value), Some(None))
}

/// Refuses a call beforehand if its work or its result would far outgrow its operands.
fn check_cost(
    function: &str,
    operands: &[&Value],
    sizes: &[usize],
    budget: &mut Budget,
) -> Result<(), Failure> {
    let product = |count: usize, bytes: usize| count.saturating_mul(bytes);
    let pieces = |text: &str, separator: &str| text.matches(separator).count();
    let within: Result<(), Limit> = match (function, operands) {
        ("lists.range", [Value::Int(count), ..]) => {
            fits(product(usize::try_from(*count).unwrap_or(0), STEP_BYTES))
        }
        ("replace", [Value::String(text), Value::String(old), Value::String(new), ..]) => {
            fits(product(pieces(text, old), new.len()))
        }
        ("split", [Value::String(text), Value::String(separator), ..]) => {
            fits(product(pieces(text, separator), STEP_BYTES))
        }
        ("join", [Value::List(items), Value::String(separator), ..]) => {
            fits(product(items.len(), separator.len()))
        }
        ("format", [Value::String(template), ..]) => {
            let precisions = template.split("%.").skip(1).map(leading_number);
            fits(precisions.fold(0, usize::saturating_add))
        }
        ("indexOf" | "lastIndexOf", [Value::String(text), Value::String(part), ..]) => {
            budget.spend(product(text.len(), part.len()) / (STEP_BYTES * STEP_BYTES))
        }
        ("distinct", [Value::List(items), ..]) => budget.spend(product(items.len(), sizes[0]) / STEP_BYTES),
        ("sets.contains" | "sets.equivalent" | "sets.intersects", [Value::List(items), _, ..]) => {
            budget.spend(product(items.len(), sizes[1]) / STEP_BYTES)
        }
        ("quantity", [Value::String(text)]) => {
            let exponent = text.rsplit_once(['e', 'E']).and_then(|(_, digits)| digits.parse::<i32>().ok());
            if exponent.is_some_and(|exponent| exponent.unsigned_abs() > MAX_QUANTITY_EXPONENT) {
                return Err(Failure::Unsupported);
            }
            Ok(())
        }
        _ => Ok(()),
    };
    Ok(within?)
}

fn leading_number(text: &str) -> usize {
    let digits = text.chars().map_while(|c| c.to_digit(10));
    digits.fold(0, |number: usize, digit| number.saturating_mul(10).saturating_add(digit as usize))
}

/// `a.b` and `a[b]`. What follows an optional value is optional too.
pub fn select(holder: &Value, key: &Value, budget: &mut Budget) -> Result<Value, Failure> {
    match (member(holder, key, budget)?, key) {
        (found, _) if as_optional(holder).is_some() => Ok(optional(found)),
        (Some(found), _) => Ok(found),
        (None, Value::String(key)) => Err(Failure::NoSuchKey(key.to_string())),
        (None, _) => Err(Failure::Error("reads an item that is not there".into())),
    }
}

pub fn member(holder: &Value, key: &Value, budget: &mut Budget) -> Result<Option<Value>, Failure> {
    let found = match (as_optional(holder).unwrap_or(Some(holder)), key) {
        (None | Some(Value::Null), _) => None,
        (Some(Value::Map(map)), _) => {
            let found = map.get(&map_key(key, budget)?);
            if found.is_none() {
                partial::require_absent(map, key)?;
            }
            found
        }
        (Some(Value::List(items)), Value::Int(index)) => {
            usize::try_from(*index).ok().and_then(|index| items.get(index))
        }
        (Some(Value::List(items)), Value::UInt(index)) => items.get(*index as usize),
        _ => return Err(Failure::wrong_type()),
    };
    Ok(found.cloned())
}

pub fn map_key(key: &Value, budget: &mut Budget) -> Result<Key, Failure> {
    Ok(match key {
        Value::String(text) => {
            budget.spend(text.len() / STEP_BYTES)?;
            Key::String(text.clone())
        }
        Value::Int(number) => Key::Int(*number),
        Value::UInt(number) => Key::Uint(*number),
        Value::Bool(value) => Key::Bool(*value),
        _ => return Err(Failure::wrong_type()),
    })
}
