//! Which parts of a variable some expressions can read, so that the other parts need not be kept.

use std::collections::BTreeMap;

use kube::core::cel::cel::{
    IdedExpr,
    common::ast::{CallExpr, Expr, LiteralValue, operators},
};
use serde_json::{Value as Json, json};

use super::{KNOWN, Program, UNKNOWN, parse::children};

/// Beyond this many, an expression's possible values count as read whole. Aliases of aliases can double them.
const MAX_PATHS: usize = 64;

/// How much of a value is read.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Eq, Ord)]
enum Extent {
    /// Only whether it is there, and the fields that are listed with it.
    #[default]
    Presence,
    /// The keys of a map, and all of any other value.
    Keys,
    Whole,
}

#[derive(Default)]
pub struct Reads {
    extent: Extent,
    fields: BTreeMap<String, Reads>,
}

/// The fields that lead from the variable to each part that an expression may stand for.
type Paths = Vec<Vec<String>>;

impl Reads {
    /// Adds what a policy reads of `variable`. `named` are its own variables, such as `variables.limits`, in order.
    pub fn add<'a>(
        &mut self,
        variable: &str,
        named: impl Iterator<Item = (String, &'a str)>,
        expressions: impl Iterator<Item = &'a str>,
    ) {
        let mut walk = Walk { reads: self, aliases: vec![(variable.into(), vec![Vec::new()])] };
        // An expression that cannot be compiled is never evaluated.
        for (name, source) in named {
            let paths = Program::shared(source).map(|program| walk.paths(&program.tree)).unwrap_or_default();
            walk.aliases.push((name, paths));
        }
        expressions.flat_map(Program::shared).for_each(|program| walk.read(&program.tree, Extent::Whole));
    }

    pub fn add_whole(&mut self, path: &[&str]) {
        self.mark(path.iter().map(|field| field.to_string()), Extent::Whole);
    }

    fn mark(&mut self, path: impl IntoIterator<Item = String>, extent: Extent) {
        let part = path.into_iter().fold(self, |part, field| part.fields.entry(field).or_default());
        part.extent = part.extent.max(extent);
    }

    /// The value with only the parts that are read. To any other expression, the rest is unknown rather than absent.
    pub fn kept_of(&self, value: &Json) -> Json {
        let fields = match value {
            Json::Object(fields) if self.extent < Extent::Whole => fields,
            _ if self.extent > Extent::Presence => return value.clone(),
            // Only a map can say that its content is unknown.
            _ => return json!({KNOWN: []}),
        };
        let is_marker = |key: &str| key == KNOWN || key == UNKNOWN;
        let is_kept = |key: &str| self.extent == Extent::Keys || self.fields.contains_key(key);
        let unread = Self::default();
        let kept = fields.iter().filter(|(key, _)| is_kept(key) && !is_marker(key));
        let mut kept: Json = kept
            .map(|(key, field)| (key.clone(), self.fields.get(key).unwrap_or(&unread).kept_of(field)))
            .collect();
        if fields.keys().any(|key| is_marker(key) || !is_kept(key)) {
            let lists = |marker: &str, key: &str| {
                Some(fields.get(marker)?.as_array()?.iter().any(|listed| listed == key))
            };
            let was_known =
                |key: &&String| lists(UNKNOWN, key) != Some(true) && lists(KNOWN, key) != Some(false);
            kept[KNOWN] = self.fields.keys().filter(was_known).cloned().collect();
        }
        kept
    }
}

struct Walk<'a> {
    reads: &'a mut Reads,
    /// The names that may stand for parts of the variable. A name that shadows one only adds to what is kept.
    aliases: Vec<(String, Paths)>,
}

fn literal(tree: &IdedExpr) -> Option<&LiteralValue> {
    if let Expr::Literal(value) = &tree.expr { Some(value) } else { None }
}

fn text(tree: &IdedExpr) -> Option<String> {
    if let LiteralValue::String(text) = literal(tree)? { Some(text.to_string()) } else { None }
}

impl Walk<'_> {
    fn read(&mut self, tree: &IdedExpr, extent: Extent) {
        self.paths(tree).into_iter().for_each(|path| self.reads.mark(path, extent));
    }

    fn alias(&self, name: &str) -> Paths {
        self.aliases.iter().filter(|(alias, _)| alias == name).flat_map(|(_, paths)| paths.clone()).collect()
    }

    /// The paths of a field of `holder`, whose presence is thereby read.
    fn field(&mut self, holder: &IdedExpr, field: &str) -> Paths {
        let mut paths = self.paths(holder);
        for path in &mut paths {
            path.push(field.into());
            self.reads.mark(path.clone(), Extent::Presence);
        }
        paths
    }

    /// Records what evaluating an expression reads, and returns the parts that it may hand on unread.
    fn paths(&mut self, tree: &IdedExpr) -> Paths {
        let handed_on = match &tree.expr {
            Expr::Ident(name) => Some(self.alias(name)),
            Expr::Select(select) => {
                let mut paths = self.field(&select.operand, &select.field);
                if let Expr::Ident(prefix) = &select.operand.expr {
                    paths.extend(self.alias(&format!("{prefix}.{}", select.field)));
                }
                Some(if select.test { Vec::new() } else { paths })
            }
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(each) => {
                self.read(&each.iter_range, Extent::Keys);
                self.read(&each.loop_step, Extent::Whole);
                Some(Vec::new())
            }
            _ => None,
        };
        match handed_on {
            Some(paths) if paths.len() <= MAX_PATHS => return paths,
            Some(paths) => paths.into_iter().for_each(|path| self.reads.mark(path, Extent::Whole)),
            None => children(tree).into_iter().for_each(|child| self.read(child, Extent::Whole)),
        }
        Vec::new()
    }

    /// None for a function that may read all of its operands.
    fn call(&mut self, call: &CallExpr) -> Option<Paths> {
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let is_null = |tree| matches!(literal(tree), Some(LiteralValue::Null));
        match (call.func_name.as_str(), &operands[..]) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [holder, key]) => {
                return Some(self.field(holder, &text(key)?));
            }
            ("dyn" | "value" | "orValue" | "or", choices) => {
                return Some(choices.iter().flat_map(|choice| self.paths(choice)).collect());
            }
            (operators::CONDITIONAL, [condition, yes, no]) => {
                self.read(condition, Extent::Whole);
                return Some([self.paths(yes), self.paths(no)].concat());
            }
            ("bind", [_, IdedExpr { expr: Expr::Ident(name), .. }, value, body]) => {
                let paths = self.paths(value);
                self.aliases.push((name.clone(), paths));
                let paths = self.paths(body);
                self.aliases.pop();
                return Some(paths);
            }
            (operators::EQUALS | operators::NOT_EQUALS, [left, right]) if is_null(left) || is_null(right) => {
                operands.iter().for_each(|operand| self.read(operand, Extent::Presence));
            }
            ("hasValue", [holder]) => self.read(holder, Extent::Presence),
            ("size", [holder]) => self.read(holder, Extent::Keys),
            (operators::IN, [item, holder]) => {
                self.read(item, Extent::Whole);
                self.read(holder, Extent::Keys);
            }
            _ => return None,
        }
        Some(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cel::{Budget, from_json};

    fn params() -> Json {
        json!({"data": {"most": "5", "a.b/c": "x", "token": "hunter2"}, "spec": {"hosts": ["a"], "key": "hunter2"}})
    }

    fn kept_for(expression: &str, value: &Json) -> Json {
        let mut reads = Reads::default();
        reads.add("params", [].into_iter(), [expression].into_iter());
        reads.kept_of(value)
    }

    fn evaluate(expression: &str, params: &Json) -> Option<bool> {
        let program = Program::compile(expression).unwrap();
        program
            .evaluate(&[("params", from_json(params))], &mut Budget::default())
            .ok()
            .map(|it| it == true.into())
    }

    #[test]
    fn an_expression_has_the_same_value_on_what_is_kept() {
        for expression in [
            "params != null && int(params.data.most) == 5",
            "params.data['a.b/c'] == 'x' && 'token' != params.data.most",
            "params.?data.?least.orValue('1') == '1' && params.data[?'most'].hasValue()",
            "has(params.data.token) && !has(params.data.other) && 'token' in params.data",
            "size(params.data) == 3 && params.data.exists(key, key == 'most')",
            "'a' in params.spec.hosts && params.spec.hosts.all(host, host == 'a')",
            "cel.bind(data, has(params.data) ? params.data : {}, data.most == '5')",
        ] {
            let kept = kept_for(expression, &params());
            assert_eq!(evaluate(expression, &kept), Some(true), "{expression} on {kept}");
            assert!(!kept.to_string().contains("hunter2"), "{expression} keeps {kept}");
        }
        let any_key = "params.data['to' + 'ken'] == 'hunter2'";
        assert_eq!(evaluate(any_key, &kept_for(any_key, &params())), Some(true));
    }

    #[test]
    fn a_policys_variable_is_followed() {
        let mut reads = Reads::default();
        let named = [("variables.data".into(), "params.data")];
        reads.add("params", named.into_iter(), ["variables.data.most == '5'"].into_iter());
        assert_eq!(reads.kept_of(&params())["data"], json!({"most": "5", KNOWN: ["most"]}));
    }

    #[test]
    fn what_was_left_out_is_unknown_to_another_expression() {
        let kept = kept_for("params.data.most == '5' && has(params.spec.key)", &params());
        for other in ["has(params.data.token)", "params.spec.key == 'hunter2'", "params.spec.key != ''"] {
            assert_eq!(evaluate(other, &kept), None, "{other}");
            assert_eq!(evaluate(other, &kept_for(other, &kept)), None, "{other}, saved again");
        }
    }
}
