//! What surrounds every page.

use assent_core::Scope;
use maud::{DOCTYPE, Html, html};

use super::icons::Icon;
use super::text::{plain, safe};
use super::view::{Page, View};
use super::{assets, brake};

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Inbox,
    Runs,
    Ledger,
    Insights,
}

const KEYS: [(&str, &str); 9] = [
    ("j k", "Next and previous row"),
    ("Enter", "Open the row, or press the button"),
    ("a", "Go to Approve"),
    ("x", "Go to Reject"),
    ("r", "Write a reason"),
    ("p", "Go to Pause"),
    ("/", "Search the ledger"),
    ("1 2 3 4", "Inbox, runs, ledger, insights"),
    ("?", "This list"),
];

/// A page for someone who has not signed in. `body` should start with an `h1`.
pub fn frame(title: &str, body: Html) -> Html {
    document(title, html! { body.bare { main.card { p.brand { (brand()) } (body) } } })
}

pub(super) fn page(view: &View, section: Section, page: &Page) -> Html {
    let source = page.source.as_deref().unwrap_or(view.here());
    let (waiting, going) = view.read(|state| {
        let open = state.live_approvals(view.now).filter(|one| one.approved_by.is_none());
        (open.count(), state.going(&Scope::Project).count())
    });
    let tabs = [
        (Section::Inbox, "/", Icon::Inbox, "Inbox", waiting),
        (Section::Runs, "/runs", Icon::Runs, "Runs", going),
        (Section::Ledger, "/ledger", Icon::Ledger, "Ledger", 0),
        (Section::Insights, "/insights", Icon::Insights, "Insights", 0),
    ];
    let body = html! {
        body data-source=(view.link(source)) data-events=(view.link("/events")) {
            a.skip href="#main" { "Skip to the content" }
            header.top {
                a.brand href=(view.link("/")) aria-label="Assent" { (brand()) }
                (switcher(view))
                nav #tabs .tabs data-live aria-label="Sections" {
                    @for (index, (tab, path, icon, name, count)) in tabs.into_iter().enumerate() {
                        a href=(view.link(path)) data-key=(index + 1)
                            aria-current=[(tab == section).then_some("page")] {
                            (icon)
                            span { (name) }
                            @if count > 0 { span.count { (count) } }
                        }
                    }
                }
                span #connection .connection role="status" {}
                (brake::controls(view, &Scope::Project))
                (account(view))
            }
            main #main {
                div #offline .banner.doubtful role="alert" hidden {}
                div #banners data-live role="status" {
                    (view.app.console.integrity.banner(view))
                    (brake::banners(view))
                }
                (page.body)
            }
            (help(view))
        }
    };
    let unread = if waiting > 0 { format!("({waiting}) ") } else { String::new() };
    document(&format!("{unread}{} · {}", page.title, view.app.name()), body)
}

fn document(title: &str, body: Html) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (plain(title)) " · Assent" }
                link rel="icon" href=(assets::url("logo.svg"));
                link rel="stylesheet" href=(assets::url("console.css"));
                script type="module" src=(assets::url("console.js")) {}
            }
            (body)
        }
    }
}

fn brand() -> Html {
    html! { img src=(assets::url("logo.svg")) alt="" width="26" height="26"; span { "Assent" } }
}

fn switcher(view: &View) -> Html {
    let current = view.app.name();
    let others = &view.visitor.projects;
    html! {
        @if others.is_empty() {
            span.project { span { (current) } }
        } @else {
            details.menu.project {
                summary aria-label={ "Project: " (current) } { span { (current) } (Icon::Down) }
                div { p { "Switch to" } @for name in others { a href={ "/p/" (name) "/" } { (name) } } }
            }
        }
    }
}

fn account(view: &View) -> Html {
    let name = &view.visitor.name;
    html! {
        details.menu.account {
            summary aria-label="Account" { (Icon::Person) }
            div {
                p { "Signed in as " strong { (safe(name)) } }
                button type="button" popovertarget="help" { "Keyboard shortcuts" }
                form method="post" action=(view.link("/sign-out")) { (view.csrf()) button { "Sign out" } }
            }
        }
    }
}

fn help(view: &View) -> Html {
    html! {
        div #help .sheet popover role="dialog" aria-labelledby="help-title" data-search=(view.link("/ledger#text")) {
            h2 #help-title { "Keyboard shortcuts" }
            dl.keys {
                @for (keys, what) in KEYS {
                    dt { @for key in keys.split(' ') { kbd { (key) } } }
                    dd { (what) }
                }
            }
            p.quiet { "No single key decides anything: it goes to the button, and Enter presses it." }
            div.actions {
                label { input #use-keys type="checkbox" checked; " Use shortcuts" }
                button.button type="button" popovertarget="help" popovertargetaction="hide" { "Close" }
            }
        }
    }
}
