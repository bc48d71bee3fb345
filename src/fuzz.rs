//! Feeds a parser with mutations of good input.
//!
//! The cases are few and always the same, unless `FUZZ_SECONDS` says how long to try fresh ones.

use std::{
    env,
    time::{Duration, Instant},
};

use proptest::{
    collection::vec,
    prelude::{Strategy, any},
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestError, TestRunner},
};

use crate::testing::seeded;

const CASES: u32 = 1000;
const MAX_EDITS: usize = 5;
/// A long run goes on after a fault, to find others.
const MAX_FAULTS: usize = 50;

/// What trips parsers of any syntax.
const AWKWARD: [&str; 12] =
    ["", " ", "\t", "\n", "\r\n", "\r", "\0", "é", "\u{feff}", "\u{2028}", "😀", "99999999999999999999"];

#[derive(Clone, Debug)]
enum Piece {
    Word(&'static str),
    Byte(u8),
    /// So many bytes from elsewhere in the input.
    Copy(Index, usize),
    /// Nothing, and the input ends here.
    End,
}

/// A place, how many bytes to remove there, and what to put in.
type Edit = (Index, usize, Piece);

/// `check` panics on a fault. `words` are those that mean something to the parser.
pub fn bytes(samples: &[&str], words: &[&'static str], check: impl Fn(&[u8])) {
    let piece = proptest::prop_oneof![
        10 => select([words, words, &AWKWARD].concat()).prop_map(Piece::Word),
        3 => any::<u8>().prop_map(Piece::Byte),
        4 => (any::<Index>(), 1..80_usize).prop_map(|(from, length)| Piece::Copy(from, length)),
        1 => proptest::strategy::Just(Piece::End),
    ];
    let edit = (any::<Index>(), select(vec![0, 0, 0, 0, 1, 1, 2, 5, 20]), piece);
    let inputs = (any::<Index>(), vec(edit, 0..=MAX_EDITS))
        .prop_map(|(sample, edits)| edits.into_iter().fold(sample.get(samples).as_bytes().to_vec(), apply));
    let try_cases = |rng_seed| {
        let result = TestRunner::new(Config { cases: CASES, rng_seed, ..seeded() }).run(&inputs, |input| {
            check(&input);
            Ok(())
        });
        result.err().map(|error| match error {
            TestError::Fail(why, input) => format!("{why}\non b\"{}\"", input.escape_ascii()),
            TestError::Abort(why) => why.to_string(),
        })
    };
    let mut faults = Vec::new();
    if let Ok(seconds) = env::var("FUZZ_SECONDS") {
        let (end, mut passed) = (Instant::now() + Duration::from_secs(seconds.parse().unwrap()), 0);
        while Instant::now() < end && faults.len() < MAX_FAULTS {
            match try_cases(RngSeed::Random) {
                Some(fault) => println!("{}", faults.push_mut(fault)),
                None => passed += u64::from(CASES),
            }
        }
        println!("{}: {passed} inputs passed", std::thread::current().name().unwrap_or_default());
    } else {
        faults.extend(try_cases(seeded().rng_seed));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

pub fn text(samples: &[&str], words: &[&'static str], check: impl Fn(&str)) {
    bytes(samples, words, |input| check(&String::from_utf8_lossy(input)));
}

fn apply(mut input: Vec<u8>, (place, removed, piece): Edit) -> Vec<u8> {
    let start = place.index(input.len() + 1);
    let (added, removed) = match piece {
        Piece::Word(word) => (word.into(), removed),
        Piece::Byte(byte) => (vec![byte], removed),
        Piece::Copy(from, length) => {
            (input[from.index(input.len() + 1)..].iter().take(length).copied().collect(), removed)
        }
        Piece::End => (Vec::new(), input.len()),
    };
    input.splice(start..input.len().min(start + removed), added);
    input
}
