//! Users' text in HTML. maud escapes the markup in it, and `printable` the control characters.

use maud::{Markup, html};

use crate::report::words::printable;

pub fn text(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// With what is in backticks as code.
pub fn prose(source: &str) -> Markup {
    html! {
        @if source.matches('`').count() % 2 == 1 {
            (text(source))
        } @else {
            @for (index, part) in source.split('`').enumerate() {
                @if index % 2 == 0 { (text(part)) } @else { code { (text(part)) } }
            }
        }
    }
}
