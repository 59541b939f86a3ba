//! The section for `--base`.

use std::io::{self, Write};

use crate::plan::Plan;
use crate::plan::compare::{Comparison, Direction};
use crate::report::comparison::{BASE_INVALID, TITLE, base_error, by_direction, diff, heading, steps, summary};
use crate::report::style::{BOLD, DIM, GREEN, RED, YELLOW};
use crate::report::words::printable;

pub fn write(out: &mut impl Write, comparison: &Comparison, plan: &Plan, verbose: bool) -> io::Result<()> {
    writeln!(out, "\n{BOLD}{TITLE}{BOLD:#}")?;
    let difference = match comparison {
        Comparison::Compared(difference) => difference,
        Comparison::BaseInvalid { errors } => {
            writeln!(out, "  {BASE_INVALID}")?;
            return errors.iter().try_for_each(|error| writeln!(out, "    {}", printable(&base_error(error))));
        }
    };
    writeln!(out, "  {}", summary(difference, plan))?;
    for line in steps(difference, plan, if verbose { usize::MAX } else { 4 }) {
        writeln!(out, "  {}", printable(&line))?;
    }
    for changes in by_direction(&difference.changes) {
        let colour = match changes[0].direction {
            Direction::Looser => RED,
            Direction::Changed => YELLOW,
            Direction::Stricter => GREEN,
        };
        let style = colour.bold();
        writeln!(out, "\n{style}{}{style:#}", heading(changes[0].direction))?;
        for change in changes {
            let source = change.source.as_ref().map_or(String::new(), |source| format!("  {source}"));
            writeln!(out, "  {BOLD}{}{BOLD:#}{DIM}{}{DIM:#}", printable(&change.subject), printable(&source))?;
            writeln!(out, "    {}", printable(&change.message))?;
            diff(change).iter().try_for_each(|line| writeln!(out, "    {DIM}{}{DIM:#}", printable(line)))?;
        }
    }
    Ok(())
}
