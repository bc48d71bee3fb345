//! A rollout's steps, as a bar of pods for each.

use horrorshow::{Render, owned_html};

use crate::{analysis::rollout::Frame, escape::escaped};

/// Of a longer rollout, the first steps and the last are drawn.
const MAX_FRAMES: usize = 24;
const KINDS: [(&str, &str); 4] = [
    ("old", "old"),
    ("terminating", "terminating"),
    ("ready", "new and ready"),
    ("waiting", "new, not running"),
];

pub struct Timeline {
    pub title: String,
    pub frames: Vec<Frame>,
}

/// In the order of `KINDS`.
fn counts(frame: &Frame) -> [usize; 4] {
    [frame.old, frame.terminating, frame.ready, frame.waiting]
}

pub(super) fn figures(timelines: &[Timeline]) -> impl Render {
    owned_html! {
        @ if !timelines.is_empty() {
            section(id = "rollouts") {
                h3 : "Rollouts, step by step";
                p(class = "key") { @ for (class, meaning) in KINDS { span { i(class = class) {} : meaning; } } }
                @ for timeline in timelines { : figure(timeline); }
            }
        }
    }
}

fn figure(Timeline { title, frames }: &Timeline) -> impl Render {
    let peak = frames.iter().map(|frame| counts(frame).iter().sum::<usize>()).max().unwrap_or(0);
    let is_shown = move |at: usize| at + 1 < MAX_FRAMES || at + 1 == frames.len();
    owned_html! {
        figure {
            figcaption : escaped(title);
            ol {
                @ for (at, frame) in frames.iter().enumerate().filter(|(at, _)| is_shown(*at)) {
                    li(value = at + 1) : bar(frame, peak);
                }
            }
        }
    }
}

fn bar(frame: &Frame, peak: usize) -> impl Render {
    let width = move |pods: usize| format!("width:{}%", pods * 100 / peak.max(1));
    owned_html! {
        div(class = "bar") {
            @ for (pods, (class, meaning)) in counts(frame).into_iter().zip(KINDS).filter(|(pods, _)| *pods > 0) {
                span(class = class, style = width(pods), title = meaning) : pods;
            }
        }
    }
}
