//! A diff, a page at a time, with the gates' findings beside their lines.

mod parse;

use std::ops::Range;

use assent_audit::Tone;
use maud::{Html, html};

pub use self::parse::Diff;
use self::parse::{Kind, Part, Row};
use super::icons::Icon;
use super::text::{count, notice, number, safe, with_code};

const PAGE_ROWS: usize = 1000;
/// In characters.
const LINE_LIMIT: usize = 1000;
const LISTED_FILES: usize = 300;

/// One page of a diff.
pub struct Shown<'a> {
    pub diff: Diff<'a>,
    /// From 1.
    pub page: usize,
    /// The address of the request.
    pub base: String,
}

impl Shown<'_> {
    fn rows(&self) -> Range<usize> {
        let pages = self.diff.rows.len().div_ceil(PAGE_ROWS).max(1);
        let start = (self.page.clamp(1, pages) - 1) * PAGE_ROWS;
        start..self.diff.rows.len().min(start + PAGE_ROWS)
    }

    pub fn link(&self, row: usize) -> String {
        match self.rows().contains(&row) {
            true => format!("#L{row}"),
            false => format!("{}?page={}#L{row}", self.base, row / PAGE_ROWS + 1),
        }
    }

    /// What a reviewer has to know is missing from this page.
    pub fn omission(&self) -> Option<String> {
        let (rows, all) = (self.rows(), &self.diff.rows);
        let long = all[rows.clone()].iter().filter(|row| cut(row.text).1 > 0).count();
        let (first, last, total) = (rows.start as u64 + 1, rows.end as u64, all.len() as u64);
        let binary = self.diff.parts.iter().filter(|part| part.is_binary).count() as u64;
        let parts = [
            (rows.len() < all.len()).then(|| {
                format!("This page shows only lines {} to {} of {}.", number(first), number(last), number(total))
            }),
            (long > 0).then(|| format!("The end of {} is cut off.", count(long as u64, "long line"))),
            (binary > 0).then(|| format!("The content of {} is not shown.", count(binary, "binary file"))),
        ];
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
    }

    /// `refs` goes above the files. Each finding is a row and a message.
    pub fn render(&self, refs: Html, findings: &[(usize, &str)]) -> Html {
        let (rows, parts) = (self.rows(), &self.diff.parts);
        let files = parts.iter().filter(|part| part.is_file);
        let (added, removed) = parts.iter().fold((0, 0), |sum, part| (sum.0 + part.added, sum.1 + part.removed));
        let paging = self.omission().map(|omission| {
            notice(
                Tone::Doubtful,
                html! {
                    strong { (omission) } " An approval covers all of it. "
                    span.links {
                        @if rows.start > 0 { a href=(self.link(rows.start - PAGE_ROWS)) { "Previous page" } }
                        @if rows.end < self.diff.rows.len() { a href=(self.link(rows.end)) { "Next page" } }
                        a href={ (self.base) "/diff" } { "All as text" }
                    }
                },
            )
        });
        html! {
            details.files open[parts.len() > 4 && parts.len() <= 12] {
                summary {
                    h2 { "The change" } span.quiet { (count(files.count() as u64, "file")) } (stat(added, removed))
                }
                ul {
                    @for part in parts.iter().take(LISTED_FILES) {
                        li {
                            a href=(self.link(part.rows.start)) { (safe(&part.title)) } (stat(part.added, part.removed))
                        }
                    }
                    @if parts.len() > LISTED_FILES {
                        li { "and " (number((parts.len() - LISTED_FILES) as u64)) " more" }
                    }
                }
            }
            (refs)
            @if let Some(paging) = &paging { (paging) }
            @for part in parts.iter().filter(|part| part.rows.start < rows.end && rows.start < part.rows.end) {
                (self.part(part, findings))
            }
            @if let Some(paging) = paging.filter(|_| rows.len() < self.diff.rows.len()) { (paging) }
        }
    }

    fn part(&self, part: &Part, findings: &[(usize, &str)]) -> Html {
        let page = self.rows();
        let rows = part.rows.start.max(page.start)..part.rows.end.min(page.end);
        html! {
            div.diff {
                h3 {
                    span { (safe(&part.title)) }
                    @if rows != part.rows { span.chip.doubtful { "in part" } }
                    (stat(part.added, part.removed))
                }
                @for index in rows {
                    (row(index, &self.diff.rows[index]))
                    @for (_, message) in findings.iter().filter(|(row, _)| *row == index) {
                        p.finding { (Icon::Of(Tone::Doubtful)) span { (with_code(message)) } }
                    }
                }
            }
        }
    }
}

fn row(index: usize, Row { kind, old, new, text }: &Row) -> Html {
    let (text, ending) = text.strip_suffix('\r').map_or((*text, false), |text| (text, true));
    let (text, left_out) = cut(text);
    let code = html! {
        (safe(text))
        @if left_out > 0 { span.cut { (count(left_out as u64, "more character")) " not shown" } }
        @if ending { span.ending title="Carriage return" { "␍" } }
    };
    let line = |number: &Option<u32>| html! { i data-line=[*number] {} };
    html! {
        @match kind {
            Kind::Hunk | Kind::Note => div.line.note id={ "L" (index) } { code { (code) } },
            Kind::Added => div.line.added id={ "L" (index) } { (line(old)) (line(new)) ins { (code) } },
            Kind::Removed => div.line.removed id={ "L" (index) } { (line(old)) (line(new)) del { (code) } },
            Kind::Context => div.line id={ "L" (index) } { (line(old)) (line(new)) code { (code) } },
        }
    }
}

/// The part that is shown, and how many characters are not.
fn cut(text: &str) -> (&str, usize) {
    let end = text.char_indices().nth(LINE_LIMIT).map_or(text.len(), |(end, _)| end);
    (&text[..end], text[end..].trim_end_matches('\r').chars().count())
}

fn stat(added: u64, removed: u64) -> Html {
    html! {
        span.stat {
            @if added > 0 { span.good { "+" (number(added)) } }
            @if removed > 0 { span.bad { "−" (number(removed)) } }
        }
    }
}
