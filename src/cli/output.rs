//! Standard output.

use std::io::{self, BufWriter, ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};
use serde::Serialize;

use super::diagnostics;
use super::exit::Exit;
use crate::api::Diagnostic;

const BUFFER: usize = 32 << 10;

/// True on a terminal, unless `NO_COLOR` is set.
pub fn wants_colour() -> bool {
    AutoStream::choice(&io::stdout()) != ColorChoice::Never
}

pub type Buffered = BufWriter<Box<dyn Write>>;

pub fn buffered(to: impl Write + 'static, write: impl FnOnce(&mut Buffered) -> io::Result<()>) -> io::Result<()> {
    let mut out: Buffered = BufWriter::with_capacity(BUFFER, Box::new(to));
    write(&mut out).and_then(|()| out.flush())
}

/// Prints `text` as it is, and gives `exit` back.
pub fn print(text: impl AsRef<[u8]>, exit: Exit) -> Exit {
    stream(|out| out.write_all(text.as_ref()), exit)
}

/// A reader that has left, such as `head`, does not change the verdict.
pub fn stream(write: impl FnOnce(&mut Buffered) -> io::Result<()>, exit: Exit) -> Exit {
    match buffered(io::stdout().lock(), write) {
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
