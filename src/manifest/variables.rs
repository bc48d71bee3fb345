//! Flux's `${NAME}`.

use std::collections::BTreeMap;

use crate::model::Text;

/// How many defaults may lie inside one another.
const MAX_NESTING: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Variables(pub BTreeMap<Text, Text>);

impl Variables {
    /// The text with its variables replaced, or the first that has an operator which is not modelled. One without a
    /// value becomes empty, and is added to `unset`. `$${NAME}` stands for `${NAME}`.
    pub(super) fn expand(&self, text: &str, unset: &mut Vec<Text>) -> Result<String, Text> {
        self.expand_within(text, MAX_NESTING, unset)
    }

    fn expand_within(&self, mut rest: &str, depth: usize, unset: &mut Vec<Text>) -> Result<String, Text> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let mut open = 1;
            let end = after.find(|letter| {
                open += i32::from(letter == '{') - i32::from(letter == '}');
                open == 0
            });
            let Some(end) = end else { return Ok(format!("{expanded}${{{after}")) };
            expanded += &self.value(&after[..end], depth, unset)?;
            rest = &after[end + 1..];
        }
        Ok(expanded + rest)
    }

    /// Of the shell's operators only defaults are modelled, so any other leaves the value unknown.
    fn value(&self, expression: &str, depth: usize, unset: &mut Vec<Text>) -> Result<String, Text> {
        let end = expression.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let (name, operator) = expression.split_at(end.unwrap_or(expression.len()));
        let default = [":=", ":-", "="].iter().find_map(|sign| operator.strip_prefix(sign));
        match (self.0.get(name), default) {
            (Some(value), None) if operator.is_empty() => Ok(value.to_string()),
            (Some(value), Some(_)) if !value.is_empty() => Ok(value.to_string()),
            (_, Some(default)) if depth > 0 => self.expand_within(default, depth - 1, unset),
            (None, None) if operator.is_empty() && !name.is_empty() => {
                unset.push(name.into());
                Ok(String::new())
            }
            _ => Err(name.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_flux() {
        let variables = Variables([("A".into(), "a".into()), ("EMPTY".into(), "".into())].into());
        for (text, want) in [
            ("${A}.$A.${A}", Ok("a.$A.a")),
            ("$${A} ${A", Ok("${A} ${A")),
            ("${B:=b}${EMPTY:-e}${A:=b}${EMPTY}", Ok("bea")),
            ("${B:=${C:=${A}}}", Ok("a")),
            ("${B:=${C}}", Err("C")),
            ("${A/a/b}", Err("A")),
        ] {
            let mut unset = Vec::new();
            let expanded = variables.expand(text, &mut unset);
            assert_eq!(
                unset.pop().map_or(expanded, Err),
                want.map(String::from).map_err(Text::from),
                "{text}"
            );
        }
    }
}
