//! From an expression's text to a tree that is shallow enough to walk.

use std::thread;

use kube::core::cel::cel::{
    IdedExpr, ParseErrors,
    common::ast::{EntryExpr, Expr},
    parser::Parser,
};

use super::{
    Failure, Limit,
    budget::{MAX_DEPTH, MAX_SOURCE_BYTES},
    library,
};

/// The parser recurses once for each link of a chain such as `1+1+1`, before depth can be measured.
/// So it gets a stack of its own, of which only the part in use takes memory.
const STACK_FOR_BRACKETS: usize = 64 << 20;
const STACK_PER_BYTE: usize = 8 << 10;

pub fn parse(source: &str) -> Result<IdedExpr, Failure> {
    if source.is_empty() {
        return Err(Failure::Unsupported);
    }
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Limit::Length.into());
    }
    let parse = || {
        let parser = Parser::new().enable_optional_syntax(true).max_recursion_depth(MAX_DEPTH as u16);
        let tree = library::guarded(|| parser.parse(source))?.map_err(|errors| refusal(source, &errors))?;
        if is_deeper(&tree, MAX_DEPTH) { Err(Limit::Depth.into()) } else { Ok(tree) }
    };
    thread::scope(|scope| {
        let roomy = thread::Builder::new().stack_size(STACK_FOR_BRACKETS + STACK_PER_BYTE * source.len());
        let parsed = roomy.spawn_scoped(scope, parse).ok().and_then(|parser| parser.join().ok());
        parsed.unwrap_or(Err(Failure::Unsupported))
    })
}

/// The parser's own messages list its grammar's tokens, so only their place is used.
fn refusal(source: &str, ParseErrors { errors }: &ParseErrors) -> Failure {
    if errors.iter().any(|error| error.msg.contains("Recursion limit")) {
        return Limit::Depth.into();
    }
    let syntax = errors.iter().find(|error| error.msg.starts_with("Syntax error"));
    // Newer versions of CEL quote field names in backticks.
    let Some(error) = syntax.filter(|_| !source.contains('`')) else { return Failure::Unsupported };
    let [line, column] = [error.pos.0, error.pos.1].map(|place| place.max(1) as usize);
    let rest: String = source.lines().nth(line - 1).unwrap_or_default().chars().skip(column - 1).collect();
    Failure::Syntax(match rest.trim() {
        "" => "it ends too early".into(),
        rest if source.contains('\n') => format!("unexpected `{rest:.20}` on its line {line}"),
        rest => format!("unexpected `{rest:.20}` at character {column}"),
    })
}

fn is_deeper(tree: &IdedExpr, levels: usize) -> bool {
    levels == 0 || children(tree).into_iter().any(|child| is_deeper(child, levels - 1))
}

pub fn children(tree: &IdedExpr) -> Vec<&IdedExpr> {
    match &tree.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => vec![&each.iter_range, &each.loop_step],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Map(map) => map.entries.iter().flat_map(|entry| parts(&entry.expr)).collect(),
        Expr::Struct(object) => object.entries.iter().flat_map(|entry| parts(&entry.expr)).collect(),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}

fn parts(entry: &EntryExpr) -> Vec<&IdedExpr> {
    match entry {
        EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        EntryExpr::StructField(field) => vec![&field.value],
    }
}

pub fn fields_of<'a>(tree: &'a IdedExpr, variable: &str) -> Vec<Vec<&'a str>> {
    match chain(tree, variable) {
        Some(chain) => vec![chain],
        None => children(tree).into_iter().flat_map(|child| fields_of(child, variable)).collect(),
    }
}

fn chain<'a>(tree: &'a IdedExpr, variable: &str) -> Option<Vec<&'a str>> {
    match &tree.expr {
        Expr::Ident(name) if name == variable => Some(Vec::new()),
        Expr::Select(select) => chain(&select.operand, variable).map(|mut chain| {
            chain.push(&select.field);
            chain
        }),
        _ => None,
    }
}
