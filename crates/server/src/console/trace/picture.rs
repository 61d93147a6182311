//! Steps as boxes joined by lines: across for a wide screen, and down for a narrow one.

use assent_audit::Tone;
use assent_core::text::shorten;
use maud::{Html, html};

use crate::console::text::{class, plain};

const HEIGHT: usize = 72;
const GAP: usize = 28;
const STACK_GAP: usize = 12;
/// An upper bound for a character of a box's two lower lines.
const CHARACTER: f64 = 7.3;

pub struct Step {
    pub kind: &'static str,
    pub name: String,
    pub note: String,
    pub tone: Tone,
    pub link: Option<String>,
    /// It rests on nothing but what the agent said.
    pub is_hearsay: bool,
}

/// Each stage leads to the next, and its steps stand side by side.
pub fn picture(stages: &[Vec<Step>]) -> Html {
    html! { (across(stages)) (down(stages)) }
}

fn across(stages: &[Vec<Step>]) -> Html {
    let width = 168;
    let stack = |steps: usize| steps * (HEIGHT + STACK_GAP);
    let height = stack(stages.iter().map(Vec::len).max().unwrap_or(1));
    let left = |stage: usize| stage * (width + GAP) + 2;
    let top = |stage: usize, step: usize| (height - stack(stages[stage].len())) / 2 + stack(step) + STACK_GAP / 2;
    let middles = |stage: usize| (0..stages[stage].len()).map(move |step| top(stage, step) + HEIGHT / 2);
    html! {
        svg.trace.across viewBox={ "0 0 " (left(stages.len()) - GAP + 2) " " (height) } role="group"
            aria-label="The trace" {
            @for stage in 1..stages.len() {
                @let (start, bend, end) = (left(stage) - GAP, left(stage) - GAP / 2, left(stage));
                @for from in middles(stage - 1) {
                    @for to in middles(stage) {
                        path d=(format!("M{start} {from}C{bend} {from} {bend} {to} {end} {to}")) {}
                    }
                }
            }
            @for (stage, steps) in stages.iter().enumerate() {
                @for (index, step) in steps.iter().enumerate() { (step.draw(left(stage), top(stage, index), width)) }
            }
        }
    }
}

fn down(stages: &[Vec<Step>]) -> Html {
    let (width, pitch) = (336, HEIGHT + STACK_GAP);
    let height = stages.iter().map(Vec::len).sum::<usize>() * pitch;
    html! {
        svg.trace.down viewBox={ "0 0 " (width + 4) " " (height) } role="group" aria-label="The trace" {
            path d=(format!("M30 {HEIGHT}V{}", height - HEIGHT)) {}
            @for (index, step) in stages.iter().flatten().enumerate() { (step.draw(2, index * pitch + 2, width)) }
        }
    }
}

impl Step {
    fn draw(&self, x: usize, y: usize, width: usize) -> Html {
        let fit = |text: &str| {
            shorten(&plain(&shorten(text, 100)), ((width - 22) as f64 / CHARACTER) as usize - 1).into_owned()
        };
        let drawn = html! {
            g class={ (class(self.tone)) @if self.is_hearsay { " hearsay" } }
                transform={ "translate(" (x) " " (y) ")" } {
                rect width=(width) height=(HEIGHT) rx="10" {}
                text.kind x="12" y="21" { (self.kind) }
                text.name x="12" y="41" { (fit(&self.name)) }
                text.note x="12" y="59" { (fit(&self.note)) }
            }
        };
        html! { @match &self.link { Some(link) => a href=(link) { (drawn) }, None => (drawn) } }
    }
}
