//! What expressions come to, why they fail, and where they are cut short.

use serde_json::json;

use super::{budget::MAX_SOURCE_BYTES, *};

fn run_within(source: &str, budget: &mut Budget) -> Result<Value, Failure> {
    let numbers: Vec<_> = (0..2000).collect();
    let object = json!({"text": "ab", "half": 0.5, "numbers": numbers, "labels": {"b": "2", "a": "1"}});
    Program::compile(source)?.evaluate(&[("self", from_json(&object))], budget)
}

fn run(source: &str) -> Result<Value, Failure> {
    run_within(source, &mut Budget::default())
}

#[test]
fn expressions_mean_what_they_do_in_kubernetes() {
    for source in [
        "self.text + 'c' == 'abc' && self.half < 1.0 && -self.numbers[3] == -3 && 1 == 1.0",
        "has(self.text) && !has(self.other) && 'a' in self.labels && 7 in self.numbers",
        "self.numbers.filter(n, n % 2 == 0).map(n, n * 2)[999] == 3996",
        "self.numbers.map(n, n > 1997, [n].map(m, m + 1)) == [[1999], [2000]]",
        "self.numbers.exists_one(n, n == 5) && self.numbers.all(n, n < size(self.numbers))",
        "self.labels.map(key, key + self.labels[key]) == ['a1', 'b2']",
        "(self.other || true) && !(self.other && false) && (true ? true : self.other)",
        "[0, 1].exists(n, 1 / n == 1) && ![0, 1].all(n, 1 / n == 2)",
        "self.?labels.a == optional.of('1') && self.?other.a.orValue(1) == 1 && !self.numbers[?2000].hasValue()",
        "[?self.?other, ?self.?text] == ['ab'] && {?'a': self.?other, 'b': 1} == {'b': 1}",
        "cel.bind(a, 1, a + a) == 2 && self.labels.all(k, v, k != v) && ['a'].existsOne(i, v, i == 0)",
        "self.labels.transformList(k, v, k + v) == ['a1', 'b2'] && [5].transformMap(i, v, v) == {0: 5}",
        "type(self.text) == string && type(1) != double && self.?text.optMap(t, t + t).value() == 'abab'",
        "sets.contains([1, 2], [1]) && quantity('1Gi').isGreaterThan(quantity('1G'))",
        "quantity('1k') == quantity('1000') && duration('1h') == duration('60m') && b'a'.size() == 1",
        r"'é'.size() == 1 && !'é'.matches('\\w') && 'a1b22'.find('\\d+') == '1'",
        r"'a1b22'.findAll('\\d+') == ['1', '22'] && 'a1b22'.findAll('\\d+', 1) == ['1']",
        "'a,b'.split(',').join('-').replace('-', '+') == 'a+b' && '%.1f'.format([self.half]) == '0.5'",
    ] {
        assert_eq!(run(source), Ok(Value::Bool(true)), "{source}");
    }
}

#[test]
fn failures_read_as_sentences() {
    for (source, want) in [
        ("self.other == 1", "reads other, which is not set"),
        ("self.numbers[2000]", "reads an item that is not there"),
        ("self.numbers.map(n, 1 / n)", "divides by zero"),
        ("9223372036854775807 + 1", "computes a number that is out of range"),
        ("self.text.length", "applies an operation to a value of the wrong type"),
        ("quantity(self.text)", "gives quantity() a value that it does not take"),
        ("self.numbers.sortBy(n, -n)", "uses sortBy"),
        ("self.other && unheardOf()", "uses unheardOf"),
        ("Thing{a: 1}", "cannot be evaluated here"),
        ("quantity('1e100').isGreaterThan(quantity('1'))", "cannot be evaluated here"),
        ("'%.70000f'.format([1.0])", "cannot be evaluated here"),
        ("self.text ==", "is not valid CEL: it ends too early"),
        ("self.text = 'a'", "is not valid CEL: unexpected `= 'a'` at character 11"),
        ("true &&\n) false", "is not valid CEL: unexpected `) false` on its line 2"),
    ] {
        assert_eq!(run(source).map_err(|failure| failure.to_string()), Err(want.into()), "{source}");
    }
}

#[test]
fn what_would_run_away_is_cut_short() {
    let large = format!("[self.text]{}[0]", ".map(s, s + s)".repeat(15));
    let nested =
        |open: &str, close: &str, levels| format!("{}1{}", open.repeat(levels), close.repeat(levels));
    let longest_chain = |link: &str| format!("self{}", link.repeat((MAX_SOURCE_BYTES - 4) / link.len()));
    for (source, limit) in [
        (nested("[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(n, ", ")", 9), Limit::Steps),
        ("self.numbers.all(a, self.numbers.all(b, true)) || true".into(), Limit::Steps),
        ("self.numbers.distinct()".into(), Limit::Steps),
        ("sets.contains(self.numbers, self.numbers)".into(), Limit::Steps),
        ("self.text.matches('((a{100}){100}){100}')".into(), Limit::Steps),
        (format!("{large}.findAll('.*c|a')"), Limit::Steps),
        (format!("[self.text]{}", ".map(s, s + s)".repeat(40)), Limit::Steps),
        (format!("[1]{}", ".map(s, [s, s])".repeat(40)), Limit::Steps),
        (format!("[{large}].map(s, lists.range(100).map(n, s))"), Limit::Size),
        (format!("[{large}].map(s, s.replace('', s))"), Limit::Size),
        (format!("[{large}].map(s, s.split('').join(s))"), Limit::Size),
        ("lists.range(9000000000000000000)".into(), Limit::Size),
        ("'%.9000000000f'.format([1.0])".into(), Limit::Size),
        (longest_chain("+1"), Limit::Depth),
        (longest_chain(".a"), Limit::Depth),
        (nested("(", ")", 4000), Limit::Depth),
        (nested("[", "]", 300), Limit::Depth),
        (
            format!("[1]{}", format!(".map(s, {})", nested("[", "]", 20).replace('1', "s")).repeat(20)),
            Limit::Depth,
        ),
        (format!("'{}'", "a".repeat(MAX_SOURCE_BYTES)), Limit::Length),
    ] {
        assert_eq!(run(&source).err(), Some(Failure::OverBudget(limit)), "{source:.80}");
    }
    assert_eq!(run(&format!("0{}", "+1".repeat(249))), Ok(Value::Int(249)));
}

#[test]
fn the_expressions_of_one_object_share_a_budget() {
    let mut budget = Budget::default();
    for _ in 0..9 {
        assert_eq!(run_within("self.numbers.distinct()", &mut budget), Err(Limit::Steps.into()));
        assert_eq!(run_within("true", &mut budget), Ok(Value::Bool(true)));
    }
    assert_eq!(run_within("self.numbers.distinct()", &mut budget), Err(Limit::StepsPerObject.into()));
    assert_eq!(run_within("true", &mut budget), Err(Limit::StepsPerObject.into()));
}
