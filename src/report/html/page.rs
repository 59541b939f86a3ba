//! What every page has around its content.

use maud::{Markup, PreEscaped, html};

use super::escape::text;

const STYLE: &str = include_str!("style.css");
const FLEET_STYLE: &str = include_str!("fleet.css");

pub struct Heading<'a> {
    /// Such as `talgate plan`.
    pub command: &'a str,
    /// One word, and the class that colours it.
    pub verdict: &'a str,
    pub class: &'a str,
    pub headline: &'a str,
    pub is_of_fleet: bool,
}

impl<'a> Heading<'a> {
    pub fn of_plan(verdict: &'a str, headline: &'a str) -> Self {
        Self { command: "talgate plan", verdict, class: verdict, headline, is_of_fleet: false }
    }
}

pub fn page(heading: &Heading<'_>, body: Markup) -> String {
    let Heading { command, verdict, class, headline, is_of_fleet } = *heading;
    let page = html! {
        (PreEscaped("<!doctype html>\n"))
        html lang="en" { "\n"
            head { "\n"
                meta charset="utf-8"; "\n"
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"; "\n"
                meta name="viewport" content="width=device-width, initial-scale=1"; "\n"
                title { (text(verdict)) " · " (command) } "\n"
                style { "\n" (PreEscaped(STYLE)) @if is_of_fleet { (PreEscaped(FLEET_STYLE)) } } "\n"
            } "\n"
            body {
                main { "\n"
                    header class=(class) {
                        p class="brand" { (command) }
                        h1 { span { (text(verdict)) } " " (text(headline)) }
                    } "\n"
                    (body)
                }
            } "\n"
        } "\n"
    };
    page.into_string()
}

pub fn section(class: &str, title: &str, content: Markup) -> Markup {
    html! { section class=(class) { h2 { (title) } "\n" (content) } "\n" }
}
