//! Users' text in HTML.

use std::fmt::{self, Display};

use crate::report::words::printable;

/// Safe in an element or a quoted attribute.
pub struct Text<'a>(pub &'a str);

/// For an element, with what is in backticks as code.
pub struct Prose<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.split('\n').map(printable).collect();
        f.write_str(
            &lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"),
        )
    }
}

impl Display for Prose<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.matches('`').count() % 2 == 1 {
            return Text(self.0).fmt(f);
        }
        self.0.split('`').enumerate().try_for_each(|(index, part)| match index % 2 {
            0 => Text(part).fmt(f),
            _ => write!(f, "<code>{}</code>", Text(part)),
        })
    }
}
