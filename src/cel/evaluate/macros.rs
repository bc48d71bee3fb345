//! The macros that Kubernetes has, and that the parser takes for plain calls.

use std::{collections::HashMap, sync::Arc};

use kube::core::cel::cel::{
    IdedExpr,
    common::ast::{CallExpr, Expr},
    objects::Map,
};

use super::{Outcome, Walk, as_bool, sorted_keys};
use crate::cel::{Failure, Value, as_optional, functions, optional};

fn name(tree: &IdedExpr) -> Option<&str> {
    if let Expr::Ident(name) = &tree.expr { Some(name) } else { None }
}

impl<'a> Walk<'a> {
    /// None if the call is no macro.
    pub(super) fn expand(&mut self, call: &'a CallExpr) -> Option<Outcome> {
        let (target, function) = (call.target.as_deref()?, call.func_name.as_str());
        Some(match (function, call.args.as_slice()) {
            ("bind", [variable, value, body]) if name(target) == Some("cel") => {
                let variable = name(variable)?;
                self.attempt(value).and_then(|value| self.with([(variable, value)], body))
            }
            ("optMap" | "optFlatMap", [variable, body]) => {
                self.map_optional(target, name(variable)?, body, function == "optFlatMap")
            }
            ("all" | "exists", [key, value, test]) => {
                self.quantify(target, [name(key)?, name(value)?], test, function == "exists")
            }
            ("existsOne" | "exists_one", [key, value, test]) => {
                let passed = self.transform(target, [name(key)?, name(value)?], Some(test), value);
                passed.map(|passed| Value::Bool(passed.len() == 1))
            }
            ("transformList" | "transformMap" | "transformMapEntry", [key, value, test @ .., body])
                if test.len() < 2 =>
            {
                let made = self.transform(target, [name(key)?, name(value)?], test.first(), body);
                made.and_then(|made| self.collect(function, made))
            }
            _ => return None,
        })
    }

    fn with<const N: usize>(&mut self, variables: [(&'a str, Outcome); N], body: &'a IdedExpr) -> Outcome {
        let outer = self.scope.len();
        self.scope.extend(variables);
        let outcome = self.value(body);
        self.scope.truncate(outer);
        outcome
    }

    fn map_optional(
        &mut self,
        target: &'a IdedExpr,
        variable: &'a str,
        body: &'a IdedExpr,
        is_flat: bool,
    ) -> Outcome {
        let target = self.value(target)?;
        let Some(held) = as_optional(&target).ok_or_else(Failure::wrong_type)? else {
            return Ok(optional(None));
        };
        let value = self.with([(variable, Ok(held.clone()))], body)?;
        Ok(if is_flat { value } else { optional(Some(value)) })
    }

    /// A list's indexes and items, or a map's keys and values.
    fn pairs(&mut self, range: &'a IdedExpr) -> Result<Vec<(Value, Value)>, Failure> {
        match self.value(range)? {
            Value::List(items) => {
                self.budget.spend(items.len())?;
                Ok((0..).map(Value::Int).zip(items.iter().cloned()).collect())
            }
            Value::Map(map) => {
                let keys = sorted_keys(&map, self.budget)?;
                Ok(keys.into_iter().map(|key| (Value::from(key), map.map[key].clone())).collect())
            }
            _ => Err(Failure::wrong_type()),
        }
    }

    /// An item that is `decisive` settles it, even if others fail.
    fn quantify(
        &mut self,
        range: &'a IdedExpr,
        names: [&'a str; 2],
        test: &'a IdedExpr,
        decisive: bool,
    ) -> Outcome {
        let mut outcome = Ok(Value::Bool(!decisive));
        for (key, value) in self.pairs(range)? {
            match as_bool(self.with([(names[0], Ok(key)), (names[1], Ok(value))], test)) {
                Ok(found) if found == decisive => return Ok(Value::Bool(decisive)),
                Err(failure @ Failure::OverBudget(_)) => return Err(failure),
                Err(failure) if outcome.is_ok() || failure.is_inconclusive() => outcome = Err(failure),
                _ => {}
            }
        }
        outcome
    }

    /// Each key that passes the test, with what `body` makes of its pair.
    fn transform(
        &mut self,
        range: &'a IdedExpr,
        names: [&'a str; 2],
        test: Option<&'a IdedExpr>,
        body: &'a IdedExpr,
    ) -> Result<Vec<(Value, Value)>, Failure> {
        let mut made = Vec::new();
        for (key, value) in self.pairs(range)? {
            let variables = [(names[0], Ok(key.clone())), (names[1], Ok(value))];
            if test.map_or(Ok(true), |test| as_bool(self.with(variables.clone(), test)))? {
                made.push((key, self.with(variables, body)?));
            }
        }
        Ok(made)
    }

    fn collect(&mut self, function: &str, made: Vec<(Value, Value)>) -> Outcome {
        if function == "transformList" {
            let items = made.into_iter().map(|(_, item)| item).collect();
            return Ok(self.budget.keep(Value::List(Arc::new(items)))?);
        }
        let mut fields = HashMap::new();
        for (key, value) in made {
            if function == "transformMap" {
                fields.insert(functions::map_key(&key, self.budget)?, value);
                continue;
            }
            let Value::Map(entries) = value else { return Err(Failure::wrong_type()) };
            for key in sorted_keys(&entries, self.budget)? {
                if fields.insert(key.clone(), entries.map[key].clone()).is_some() {
                    return Err(Failure::Error("makes a map with a repeated key".into()));
                }
            }
        }
        Ok(self.budget.keep(Value::Map(Map { map: Arc::new(fields) }))?)
    }
}
