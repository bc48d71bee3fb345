//! A rollout's steps, in two lines.

use itertools::Itertools;

use crate::analysis::rollout::Frame;

const MAX_FRAMES: usize = 6;
/// Above this, pods are counted rather than drawn.
const MAX_DRAWN: usize = 8;

pub(super) fn of(frames: &[Frame]) -> Vec<String> {
    let is_cut = frames.len() > MAX_FRAMES;
    let shown =
        frames.iter().take(MAX_FRAMES - 1).chain(frames.iter().skip(MAX_FRAMES - 1).last()).collect_vec();
    let widest = shown
        .iter()
        .map(|frame| (frame.old + frame.terminating).max(frame.ready + frame.waiting))
        .max()
        .unwrap_or(0);
    let cell = |running: usize, other: usize, sign: &str| match other {
        _ if widest <= MAX_DRAWN => format!("{:·<widest$}", "█".repeat(running) + &sign.repeat(other)),
        0 => running.to_string(),
        _ => format!("{running}+{other}{sign}"),
    };
    let cells = shown
        .iter()
        .map(|frame| [cell(frame.old, frame.terminating, "▒"), cell(frame.ready, frame.waiting, "░")])
        .collect_vec();
    let line = |row: usize| {
        let mut padded = cells
            .iter()
            .map(|pair| format!("{:1$}", pair[row], pair[0].chars().count().max(pair[1].chars().count())))
            .collect_vec();
        if is_cut {
            padded.insert(MAX_FRAMES - 1, "…".into());
        }
        padded.join(" → ")
    };
    let legend = |applies: fn(&&Frame) -> bool, words| if shown.iter().any(applies) { words } else { "" };
    vec![
        format!(
            "old {}{}",
            line(0),
            legend(|frame| frame.terminating > 0, "   ▒ terminating, still counted")
        ),
        format!("new {}{}", line(1), legend(|frame| frame.waiting > 0, "   ░ not running")),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_pods_are_drawn_and_many_are_counted() {
        let lines = |old| {
            of(&[
                Frame { old, ..Frame::default() },
                Frame { old: old - 1, terminating: 1, ready: 1, waiting: 0 },
            ])
        };
        assert_eq!(lines(3), ["old ███ → ██▒   ▒ terminating, still counted", "new ··· → █··"]);
        assert_eq!(lines(20), ["old 20 → 19+1▒   ▒ terminating, still counted", "new 0  → 1    "]);
    }
}
