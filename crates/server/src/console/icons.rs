//! Line drawings on a grid of 20 by 20. They only accompany words.

use assent_audit::Tone;
use maud::{Output, ToHtml, html};

#[derive(Clone, Copy)]
pub enum Icon {
    Inbox,
    Runs,
    Ledger,
    Insights,
    Pause,
    Stop,
    Person,
    Down,
    Back,
    Of(Tone),
}

impl ToHtml for Icon {
    fn append_html_to(&self, output: &mut Output) {
        let path = match self {
            Self::Inbox => "M3 11l2.5-7h9L17 11v5H3zM3 11h4l1 2h4l1-2h4",
            Self::Runs => "M6 4l10 6-10 6z",
            Self::Ledger => "M4.5 3h11v14h-11zM7.5 7h5M7.5 10h5M7.5 13h3",
            Self::Insights => "M3 17h14M5.5 14V9.5M10 14V4M14.5 14V7",
            Self::Pause => "M6 4.5h1.5v11H6zM12.5 4.5H14v11h-1.5z",
            Self::Stop => "M5 5h10v10H5z",
            Self::Person => "M7 7a3 3 0 1 0 6 0a3 3 0 1 0-6 0M4 16.5c1-5 11-5 12 0",
            Self::Down => "M6 8l4 4 4-4",
            Self::Back => "M12 5l-5 5 5 5",
            Self::Of(Tone::Good) => "M2.5 10a7.5 7.5 0 1 0 15 0a7.5 7.5 0 1 0-15 0M6.8 10.2L9 12.5l4.2-4.8",
            Self::Of(Tone::Bad) => "M2.5 10a7.5 7.5 0 1 0 15 0a7.5 7.5 0 1 0-15 0M7.5 7.5l5 5M12.5 7.5l-5 5",
            Self::Of(Tone::Doubtful) => "M10 3l7.5 13.5h-15zM10 8.5v3.2M10 14v.1",
            Self::Of(Tone::Plain) => "M2.5 10a7.5 7.5 0 1 0 15 0a7.5 7.5 0 1 0-15 0M10 6v4l2.5 2",
        };
        output.push(html! { svg.icon viewBox="0 0 20 20" aria-hidden="true" { path d=(path) {} } });
    }
}
