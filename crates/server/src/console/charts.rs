//! Charts in SVG. Their words are HTML, so that they stay legible at any width, and each has its figures as text.

use maud::{Html, html};

use super::text::number;

/// A column of a chart: its label, and a value for each series.
pub type Column = (String, Vec<u64>);

pub enum Arrangement {
    Stacked,
    SideBySide,
}

/// A series' name is also the class that gives its colour.
pub fn columns(series: &[&str], columns: &[Column], arrangement: Arrangement) -> Html {
    let is_stacked = matches!(arrangement, Arrangement::Stacked);
    let height =
        |values: &[u64]| if is_stacked { values.iter().sum() } else { values.iter().copied().max().unwrap_or(0) };
    let top = round_up(columns.iter().map(|(_, values)| height(values)).max().unwrap_or(0));
    let totals: Vec<u64> = (0..series.len()).map(|one| columns.iter().map(|(_, values)| values[one]).sum()).collect();
    let in_words = |values: &[u64]| {
        let named = series.iter().zip(values).map(|(name, value)| format!("{} {name}", number(*value)));
        named.collect::<Vec<_>>().join(", ")
    };
    let slot = 100.0 / columns.len() as f64;
    let width = slot * 0.7 / if is_stacked { 1.0 } else { series.len() as f64 };
    html! {
        ul.legend {
            @for (name, total) in series.iter().zip(&totals) {
                li { i class=(name) {} (name) " " strong { (number(*total)) } }
            }
        }
        div.chart {
            div.scale aria-hidden="true" { span { (number(top)) } span { (number(top / 2)) } span { "0" } }
            svg role="img" aria-label=(in_words(&totals)) {
                @for y in ["0%", "50%", "100%"] { line x1="0" x2="100%" y1=(y) y2=(y) {} }
                @for (place, (label, values)) in
                    columns.iter().enumerate().filter(|(_, column)| height(&column.1) > 0) {
                    g {
                        title { (label) ": " (in_words(values)) }
                        @for (one, value) in values.iter().enumerate().filter(|(_, value)| **value > 0) {
                            @let (below, beside) = if is_stacked { (values[..one].iter().sum(), 0.0) } else {
                                (0, one as f64)
                            };
                            rect class=(series[one]) x=(percent(slot * (place as f64 + 0.15) + width * beside))
                                width=(percent(width))
                                y=(percent(100.0 - share(below + value, top))) height=(percent(share(*value, top))) {}
                        }
                    }
                }
            }
            div.axis aria-hidden="true" {
                @for (label, _) in
                    columns.first().into_iter().chain(columns.get(columns.len() / 2)).chain(columns.last()) {
                    span { (label) }
                }
            }
        }
        details {
            summary { "As a table" }
            div.scrolls tabindex="0" {
                table {
                    thead { tr { th scope="col" { "From (UTC)" } @for name in series { th scope="col" { (name) } } } }
                    tbody {
                        @for (label, values) in columns {
                            tr { th scope="row" { (label) } @for value in values { td { (number(*value)) } } }
                        }
                    }
                }
            }
        }
    }
}

/// Shares of a whole, side by side. The figures must stand beside it.
pub fn bar(parts: &[(&str, u64)], whole: u64) -> Html {
    html! {
        svg.bar aria-hidden="true" {
            @for (index, (class, value)) in parts.iter().enumerate() {
                @let before = parts[..index].iter().map(|part| part.1).sum();
                rect class=(class) x=(percent(share(before, whole))) width=(percent(share(*value, whole)))
                    height="100%" {}
            }
        }
    }
}

pub fn tile(name: &str, value: &str, note: Html) -> Html {
    html! { div.tile.card { dt { (name) } dd.figure { (value) } dd.quiet { (note) } } }
}

pub fn meter(name: &str, used: u64, limit: Option<u64>, write: impl Fn(u64) -> String) -> Html {
    let note = limit.map_or(html! { "no limit" }, |limit| {
        let class = match share(used, limit) {
            100.0.. => "stop",
            80.0.. => "escalate",
            _ => "asked",
        };
        html! { "of " (write(limit)) (bar(&[(class, used)], limit)) }
    });
    tile(name, &write(used), note)
}

fn share(part: u64, whole: u64) -> f64 {
    (part as f64 * 100.0 / whole.max(1) as f64).min(100.0)
}

fn percent(value: f64) -> String {
    format!("{value:.2}%")
}

/// To a round number that has a whole half.
fn round_up(value: u64) -> u64 {
    let unit = 10u64.pow(value.max(1).ilog10());
    value.div_ceil(unit).max(1).next_multiple_of(2).saturating_mul(unit)
}
