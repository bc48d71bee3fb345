//! The walk over an expression: variables, literals, logic and loops. Each step is paid for.

mod macros;

use std::{collections::HashMap, mem, sync::Arc};

use kube::core::cel::cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, MapExpr, SelectExpr, operators},
    objects::{Key, Map},
};

use super::{Budget, Failure, Value, as_optional, functions, library, partial, types};

type Outcome = Result<Value, Failure>;

/// The parser's name for what a loop has gathered so far. No expression can spell it.
const ACCUMULATOR: &str = "@result";

pub fn evaluate(tree: &IdedExpr, variables: &[(&str, Outcome)], budget: &mut Budget) -> Outcome {
    Walk { scope: variables.to_vec(), budget }.value(tree)
}

struct Walk<'a> {
    /// Innermost last. An accumulator may hold a failure, which a later item can still outweigh.
    scope: Vec<(&'a str, Outcome)>,
    budget: &'a mut Budget,
}

impl<'a> Walk<'a> {
    fn value(&mut self, tree: &'a IdedExpr) -> Outcome {
        self.budget.spend(1)?;
        match &tree.expr {
            Expr::Literal(literal) => {
                let value = Value::try_from(literal.to_val().as_ref()).map_err(|_| Failure::Unsupported)?;
                if let Value::String(_) | Value::Bytes(_) = value {
                    self.budget.read(&value)?;
                }
                Ok(value)
            }
            Expr::Ident(name) => {
                let undeclared = || types::named(name).ok_or_else(|| Failure::Undeclared(name.clone()));
                self.variable(name).cloned().unwrap_or_else(undeclared)
            }
            Expr::Select(select) => self.select(select),
            Expr::Call(call) => self.operator(call),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Comprehension(each) => self.comprehension(each),
            Expr::Struct(_) | Expr::Unspecified => Err(Failure::Unsupported),
        }
    }

    fn variable(&mut self, name: &str) -> Option<&mut Outcome> {
        self.scope.iter_mut().rev().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// Keeps a failure as a value, unless it must end the whole evaluation.
    fn attempt(&mut self, tree: &'a IdedExpr) -> Result<Outcome, Failure> {
        match self.value(tree) {
            Err(failure @ Failure::OverBudget(_)) => Err(failure),
            outcome => Ok(outcome),
        }
    }

    fn select(&mut self, select: &'a SelectExpr) -> Outcome {
        if let Expr::Ident(prefix) = &select.operand.expr
            && self.variable(prefix).is_none()
            && let Some(value) = self.variable(&format!("{prefix}.{}", select.field))
        {
            return value.clone().map(|value| if select.test { Value::Bool(true) } else { value });
        }
        let (holder, field) = (self.value(&select.operand)?, Value::from(select.field.as_str()));
        if select.test {
            Ok(Value::Bool(functions::member(&holder, &field, self.budget)?.is_some()))
        } else {
            functions::select(&holder, &field, self.budget)
        }
    }

    /// Takes the operators that do not simply evaluate each operand.
    fn operator(&mut self, call: &'a CallExpr) -> Outcome {
        match (call.func_name.as_str(), call.args.as_slice()) {
            (operators::CONDITIONAL, [condition, yes, no]) => {
                let chosen = if as_bool(self.value(condition))? { yes } else { no };
                self.value(chosen)
            }
            (operators::LOGICAL_AND, [left, right]) => self.logic(left, right, false),
            (operators::LOGICAL_OR, [left, right]) => self.logic(left, right, true),
            (operators::NOT_STRICTLY_FALSE, [operand]) => {
                Ok(Value::Bool(as_bool(self.attempt(operand)?).unwrap_or(true)))
            }
            (operators::ADD, [left, right])
                if is_accumulator(left) && matches!(right.expr, Expr::List(_)) =>
            {
                self.gather(right)
            }
            _ => self.expand(call).unwrap_or_else(|| self.function(call)),
        }
    }

    /// A side that is `decisive` settles it, even if the other fails.
    fn logic(&mut self, left: &'a IdedExpr, right: &'a IdedExpr, decisive: bool) -> Outcome {
        let left = as_bool(self.attempt(left)?);
        if left == Ok(decisive) {
            return Ok(Value::Bool(decisive));
        }
        match (left, as_bool(self.attempt(right)?)) {
            (_, Ok(right)) if right == decisive => Ok(Value::Bool(decisive)),
            (Ok(_), right) => right.map(Value::Bool),
            // On the API server, that side might have been decisive.
            (Err(_), Err(right)) if right.is_inconclusive() => Err(right),
            (Err(left), _) => Err(left),
        }
    }

    /// Appends in place, so that `map` and `filter` take linear time.
    fn gather(&mut self, more: &'a IdedExpr) -> Outcome {
        let more = self.value(more)?;
        let gathered = self.variable(ACCUMULATOR).ok_or(Failure::Unsupported)?;
        let (Value::List(mut items), Value::List(more)) = (mem::replace(gathered, Ok(Value::Null))?, more)
        else {
            return Err(Failure::Unsupported);
        };
        Arc::make_mut(&mut items).extend(more.iter().cloned());
        Ok(Value::List(items))
    }

    fn function(&mut self, call: &'a CallExpr) -> Outcome {
        let (name, target) = match call.target.as_deref() {
            // As in `sets.contains(a, b)`.
            Some(IdedExpr { expr: Expr::Ident(prefix), .. }) if self.variable(prefix).is_none() => {
                (&format!("{prefix}.{}", call.func_name), None)
            }
            target => (&call.func_name, target),
        };
        let target = target.map(|target| self.value(target)).transpose()?;
        match call.args.iter().map(|argument| self.value(argument)).collect() {
            Ok(arguments) => functions::call(name, target, arguments, self.budget),
            // A macro that the parser does not know looks like a call with an undeclared argument.
            Err(Failure::Undeclared(_)) if name.starts_with(char::is_alphabetic) && !library::has(name) => {
                Err(Failure::Undeclared(name.clone()))
            }
            Err(failure) => Err(failure),
        }
    }

    /// None for an element such as `?a` that holds nothing.
    fn element(&mut self, tree: &'a IdedExpr, is_optional: bool) -> Result<Option<Value>, Failure> {
        let value = self.value(tree)?;
        if !is_optional {
            return Ok(Some(value));
        }
        Ok(as_optional(&value).ok_or_else(Failure::wrong_type)?.cloned())
    }

    fn list(&mut self, list: &'a ListExpr) -> Outcome {
        let mut items = Vec::with_capacity(list.elements.len());
        for (index, element) in list.elements.iter().enumerate() {
            items.extend(self.element(element, list.optional_indices.binary_search(&index).is_ok())?);
        }
        Ok(self.budget.keep(Value::List(Arc::new(items)))?)
    }

    fn map(&mut self, map: &'a MapExpr) -> Outcome {
        let mut fields = HashMap::with_capacity(map.entries.len());
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return Err(Failure::Unsupported) };
            let key = functions::map_key(&self.value(&entry.key)?, self.budget)?;
            fields.extend(self.element(&entry.value, entry.optional)?.map(|value| (key, value)));
        }
        Ok(self.budget.keep(Value::Map(Map { map: Arc::new(fields) }))?)
    }

    fn comprehension(&mut self, each: &'a ComprehensionExpr) -> Outcome {
        let items = match self.value(&each.iter_range)? {
            Value::List(items) => items,
            Value::Map(map) => {
                Arc::new(sorted_keys(&map, self.budget)?.into_iter().map(Value::from).collect())
            }
            _ => return Err(Failure::wrong_type()),
        };
        let (start, outer) = (self.value(&each.accu_init)?, self.scope.len());
        self.scope.extend([(each.accu_var.as_str(), Ok(start)), (each.iter_var.as_str(), Ok(Value::Null))]);
        let result = self.iterate(each, &items, outer);
        self.scope.truncate(outer);
        Ok(self.budget.keep(result?)?)
    }

    /// The scope has the accumulator at `slot`, and the item after it.
    fn iterate(&mut self, each: &'a ComprehensionExpr, items: &[Value], slot: usize) -> Outcome {
        for item in items {
            if !as_bool(self.value(&each.loop_cond))? {
                break;
            }
            self.scope[slot + 1].1 = Ok(item.clone());
            self.scope[slot].1 = self.attempt(&each.loop_step)?;
        }
        self.value(&each.result)
    }
}

/// In a fixed order, so that every run gives the same report.
fn sorted_keys<'m>(map: &'m Map, budget: &mut Budget) -> Result<Vec<&'m Key>, Failure> {
    partial::require_keys(map)?;
    budget.spend(map.map.len())?;
    let mut keys: Vec<_> = map.map.keys().collect();
    keys.sort_unstable();
    Ok(keys)
}

fn is_accumulator(tree: &IdedExpr) -> bool {
    matches!(&tree.expr, Expr::Ident(name) if name == ACCUMULATOR)
}

fn as_bool(outcome: Outcome) -> Result<bool, Failure> {
    match outcome? {
        Value::Bool(value) => Ok(value),
        _ => Err(Failure::wrong_type()),
    }
}
