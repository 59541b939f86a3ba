//! Released commands, flags, their values and their environment variables stay.

use clap::{Arg, CommandFactory};

use super::Cli;
use crate::testkit::compatibility::assert_names;

fn names(argument: &Arg) -> Vec<String> {
    let name = match (argument.get_long(), argument.get_index()) {
        (Some(long), _) => format!("--{long}"),
        (None, index) => format!("#{}", index.unwrap()),
    };
    let takes_value = argument.get_action().takes_values();
    let value = if takes_value { " VALUE" } else { "" };
    let optional = if argument.is_required_set() { "" } else { " optional" };
    let values = argument.get_possible_values().into_iter().map(|value| format!(" takes {}", value.get_name()));
    let defaults = argument.get_default_values().iter().map(|value| format!(" defaults to {}", value.display()));
    let traits = [
        Some(format!("{value}{optional}")),
        argument.get_short().map(|short| format!(" is -{short}")),
        argument.get_env().map(|variable| format!(" is ${}", variable.display())),
    ];
    let traits = traits.into_iter().flatten().chain(values.chain(defaults).filter(|_| takes_value));
    traits.map(|text| format!("{name}{text}")).collect()
}

#[test]
fn flags_stay() {
    let mut cli = Cli::command();
    cli.build();
    let mut all = Vec::new();
    for command in cli.get_subcommands().filter(|command| command.get_name() != "help") {
        all.push(command.get_name().to_owned());
        let arguments = command.get_arguments().filter(|argument| argument.get_id() != "help");
        all.extend(arguments.flat_map(names).map(|name| format!("{} {name}", command.get_name())));
    }
    assert_names("command", all);
}
