//! Standard output.

use std::io::{self, ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};
use serde::Serialize;

use super::diagnostics;
use super::exit::Exit;
use crate::api::Diagnostic;

/// True on a terminal, unless `NO_COLOR` is set.
pub fn wants_colour() -> bool {
    AutoStream::choice(&io::stdout()) != ColorChoice::Never
}

/// Prints `text` as it is, and gives `exit` back. A reader that has left, such as `head`, does not change the verdict.
pub fn print(text: impl AsRef<[u8]>, exit: Exit) -> Exit {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => failed(error),
        _ => exit,
    }
}

/// Prints text that has colour in it, without the colour where that is not wanted.
pub fn print_styled(text: &str, exit: Exit) -> Exit {
    if wants_colour() { print(text, exit) } else { print(anstream::adapter::strip_str(text).to_string(), exit) }
}

pub fn print_json(value: &impl Serialize, exit: Exit) -> Exit {
    serde_json::to_string_pretty(value).map_or_else(failed, |text| print(text + "\n", exit))
}

pub fn print_yaml(value: &impl Serialize, exit: Exit) -> Exit {
    serde_saphyr::to_string(value).map_or_else(failed, |text| print(text, exit))
}

pub fn failed(error: impl std::fmt::Display) -> Exit {
    diagnostics::fail(&[Diagnostic::error(format!("cannot write the output: {error}"))])
}
