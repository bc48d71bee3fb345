//! CEL expressions, parsed and run with the library's departures from Kubernetes put right.

use std::sync::Arc;

use kube::core::cel::{
    KubeCelExt,
    cel::{
        Context, ExecutionError, IdedExpr, Value,
        common::ast::{Expr, operators},
        extractors::This,
        objects::{Key, OptionalValue},
        parser::Parser,
    },
};

use super::pattern;

/// The library recurses over an expression, so a huge one could exhaust the stack.
const LONGEST: usize = 8192;
/// No rule can spell this name.
const OPTIONAL_MEMBER: &str = "optional member";

pub struct Expression {
    tree: IdedExpr,
    /// Each chain of fields that is read from `self`.
    pub fields: Vec<Vec<String>>,
}

pub enum Unparsed {
    /// No version of CEL would take it.
    Syntax(String),
    Unsupported,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, Unparsed> {
        if source.is_empty() || source.len() > LONGEST {
            return Err(Unparsed::Unsupported);
        }
        let mut tree = Parser::new().enable_optional_syntax(true).parse(source).map_err(|failure| {
            let syntax = failure.errors.iter().find_map(|error| error.msg.strip_prefix("Syntax error: "));
            syntax
                .filter(|_| !source.contains('`'))
                .map_or(Unparsed::Unsupported, |why| Unparsed::Syntax(why.into()))
        })?;
        let mut fields = Vec::new();
        prepare(&mut tree, &mut fields);
        Ok(Self { tree, fields })
    }

    /// As when an object is created, so that there is no `oldSelf`.
    pub fn run(&self, this: &Value) -> Result<Value, ExecutionError> {
        FUNCTIONS.with(|functions| {
            let mut scope = functions.new_inner_scope();
            scope.add_variable_from_value("self", this.clone());
            scope.add_variable_from_value("oldSelf", optional(None));
            Value::resolve(&self.tree, &scope)
        })
    }
}

fn prepare(tree: &mut IdedExpr, fields: &mut Vec<Vec<String>>) {
    if let Some(chain) = chain(tree) {
        return fields.push(chain);
    }
    let children: Vec<&mut IdedExpr> = match &mut tree.expr {
        Expr::Call(call) => {
            if [operators::OPT_SELECT, operators::OPT_INDEX].contains(&call.func_name.as_str()) {
                call.func_name = OPTIONAL_MEMBER.into();
            }
            call.target.as_deref_mut().into_iter().chain(&mut call.args).collect()
        }
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Select(select) => {
            // The library would answer false for a field of an optional value. This makes it an error.
            if matches!(&select.operand.expr, Expr::Call(call) if call.func_name.contains('?') && call.args.len() == 2)
            {
                tree.expr = Expr::Ident("a plain field after an optional one".into());
                return;
            }
            vec![&mut *select.operand]
        }
        _ => Vec::new(),
    };
    children.into_iter().for_each(|child| prepare(child, fields));
}

fn chain(tree: &IdedExpr) -> Option<Vec<String>> {
    match &tree.expr {
        Expr::Ident(name) if name == "self" => Some(Vec::new()),
        Expr::Select(select) => chain(&select.operand).map(|mut chain| {
            chain.push(select.field.clone());
            chain
        }),
        _ => None,
    }
}

thread_local! {
    static FUNCTIONS: Context<'static> = {
        let mut context = Context::default().with_all();
        context.add_function("matches", matches);
        context.add_function("size", size);
        context.add_function(OPTIONAL_MEMBER, optional_member);
        context
    };
}

/// The library's own compiles the pattern on each call, and not as Go does.
fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    pattern::matches(&pattern, &text).ok_or(ExecutionError::NoSuchOverload)
}

/// The library's own counts a string's bytes.
fn size(This(this): This<Value>) -> Result<i64, ExecutionError> {
    let size = match this {
        Value::String(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.len(),
        Value::Map(map) => map.map.len(),
        _ => return Err(ExecutionError::NoSuchOverload),
    };
    Ok(size as i64)
}

/// `a.?b` and `a[?b]`. The library's own fails on a missing field.
fn optional_member(holder: Value, key: Value) -> Result<Value, ExecutionError> {
    let holder = <&OptionalValue>::try_from(&holder).map_or(Some(&holder), OptionalValue::value);
    Ok(optional(match (holder, key) {
        (None, _) => None,
        (Some(Value::Map(map)), Value::String(key)) => map.map.get(&Key::String(key)).cloned(),
        (Some(Value::List(items)), Value::Int(index)) => {
            usize::try_from(index).ok().and_then(|index| items.get(index)).cloned()
        }
        _ => return Err(ExecutionError::NoSuchOverload),
    }))
}

fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of)))
}
