//! Decodes the items of a JSON list on all cores.
//!
//! Only decoding one item shows for certain where the next begins. Items open alike, though, so each core starts at a
//! guess, and its work is kept only if the items before it end exactly there.

use itertools::Itertools;
use memchr::memmem::Finder;

use super::window::after_white_space;
use crate::parallel;

/// The bytes that one core takes at a time.
const SHARE: usize = 1 << 16;
/// A share that starts at a wrong guess may read all the bytes that follow it. One huge item can make those very many.
const MAX_SHARES: usize = 32;

/// The first items of a list, each of which is followed by a comma.
pub struct Decoded<T> {
    pub items: Vec<T>,
    /// Their bytes, up to and including the last comma and the white space after it.
    pub length: usize,
    /// False if no second item was found, or if one of the guesses was not the start of an item of this list.
    pub has_guessed_right: bool,
}

/// `json` begins with an item. Whatever cannot be decoded is left for the caller, who reports why.
pub fn decode_items<T: Send>(
    json: &[u8],
    decode: impl Fn(&[u8]) -> serde_json::Result<(T, usize)> + Sync,
) -> Decoded<T> {
    let mut all = Decoded { items: Vec::new(), length: 0, has_guessed_right: true };
    if json.len() < 2 * SHARE {
        return all;
    }
    let json = &json[..json.len().min(MAX_SHARES * SHARE)];
    let bounds = likely_starts(json).into_iter().chain([json.len()]).tuple_windows();
    let shares = parallel::map(bounds, |(start, next_start)| {
        let (mut items, mut end) = (Vec::new(), start);
        while end < next_start
            && let Ok((item, length)) = decode(&json[end..])
            && let Some(rest) = after_white_space(&json[end + length..]).strip_prefix(b",")
        {
            items.push(item);
            end = json.len() - after_white_space(rest).len();
        }
        (start, items, end)
    });
    all.has_guessed_right = shares.len() > 1;
    for (start, items, end) in shares {
        if start != all.length {
            return Decoded { has_guessed_right: false, ..all };
        }
        all.items.extend(items);
        all.length = end;
    }
    all
}

/// Places about a share apart where a comma is followed by what the first item opens with, up to its first colon.
fn likely_starts(json: &[u8]) -> Vec<usize> {
    let opening = Finder::new(&json[..=memchr::memchr(b':', json).unwrap_or_default()]);
    let next = |start: &usize| {
        let from = start + SHARE;
        let mut places = opening.find_iter(json.get(from..)?).map(|at| from + at);
        places.find(|at| json[..*at].trim_ascii_end().ends_with(b","))
    };
    std::iter::successors(Some(0), next).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::first_value;

    const COUNT: usize = 15_000;

    fn decoded(list: &str) -> Decoded<Value> {
        decode_items(list[1..].trim_start().as_bytes(), first_value)
    }

    #[test]
    fn all_items_but_the_last_are_decoded_in_order() {
        let items = (0..COUNT).map(|at| json!({"kind": at, "owners": [{"kind": "only"}]})).collect_vec();
        for list in [json!(items).to_string(), serde_json::to_string_pretty(&items).unwrap()] {
            let found = decoded(&list);
            assert!(found.has_guessed_right);
            assert_eq!(found.items, items[..COUNT - 1]);
            let rest = &list[1..].trim_start().as_bytes()[found.length..];
            assert_eq!(first_value::<Value>(rest).unwrap().0, items[COUNT - 1]);
        }
    }

    #[test]
    fn an_object_inside_an_item_is_not_taken_for_an_item() {
        let inner = vec![json!({"kind": "inner"}); 50];
        let items = (0..COUNT / 10).map(|at| json!({"kind": at, "owners": inner})).collect_vec();
        let found = decoded(&json!(items).to_string());
        assert!(!found.has_guessed_right && !found.items.is_empty());
        assert_eq!(found.items, items[..found.items.len()]);
    }

    #[test]
    fn nothing_is_decoded_past_a_broken_item_or_the_end_of_the_list() {
        let half = (0..COUNT).map(|at| json!({"kind": at})).join(",");
        for between in [r#",{"kind":},"#, r#",{"kind":0}],"other":[{"kind":0},"#] {
            assert_eq!(decoded(&format!("[{half}{between}{half}]")).items.len(), COUNT);
        }
    }
}
