//! The examples in the README and under docs/ do what they say.

use std::fs;
use std::path::PathBuf;

use regex::Regex;
use walkdir::WalkDir;

use crate::support::{Workspace, repository, run, talgate};

fn pages() -> Vec<(PathBuf, String)> {
    let walk = |folder| WalkDir::new(repository().join(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    let paths = ["README.md", "docs", "examples", "policies"].into_iter().flat_map(walk);
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks(language: &str) -> Vec<(PathBuf, String)> {
    let fence = Regex::new(&format!(r"(?ms)^```{language}\n(.*?)^```$")).unwrap();
    let of_page = |(path, text): (PathBuf, String)| -> Vec<_> {
        fence.captures_iter(&text).map(|found| (path.clone(), found[1].to_owned())).collect()
    };
    pages().into_iter().flat_map(of_page).collect()
}

#[test]
fn documents_load() {
    let documents = blocks("yaml")
        .into_iter()
        .filter(|(_, text)| text.lines().any(|line| line.starts_with("apiVersion: talgate.dev/")));
    let mut loaded = 0;
    for (page, text) in documents {
        let idle = "apiVersion: talgate.dev/v1alpha1\nkind: UpgradePolicy\nmetadata: {name: docs-test}\nspec: {}\n";
        let workspace = Workspace::new().file("block.yaml", &text).file("idle.yaml", idle);
        let facts = repository().join("examples/production/facts.yaml");
        let facts = if text.contains("\nkind: ClusterFacts") { "block.yaml" } else { facts.to_str().unwrap() };
        let output = workspace.run(&["plan", ".", "--facts", facts]);
        assert!(output.code != 2 && output.stderr.is_empty(), "{}:\n{text}\n{}", page.display(), output.stderr);
        loaded += 1;
    }
    assert!(loaded >= 5, "only {loaded} documents were found");
}

#[test]
fn commands_print_what_is_shown() {
    let word = Regex::new(r#"'([^']*)'|"([^"]*)"|(\S+)"#).unwrap();
    let mut ran = 0;
    for (page, block) in blocks("console") {
        for session in format!("\n{}", block.replace("\\\n", "")).split("\n$ ").skip(1) {
            let (command, shown) = session.split_once('\n').unwrap_or((session, ""));
            let args = command.strip_prefix("talgate ").or(command.strip_prefix("cargo run -q -- "));
            let args = args.unwrap_or_else(|| panic!("{}: cannot run `{command}`", page.display()));
            let args = word.captures_iter(args).map(|found| found.iter().skip(1).flatten().next().unwrap().as_str());
            let output = run(talgate(repository()).args(args), "");
            let printed: String =
                (output.stderr + &output.stdout).lines().map(|line| format!("{}\n", line.trim_end())).collect();
            let line =
                |line: &str| if line.trim() == "..." { "(.*\n)*".to_owned() } else { regex::escape(line) + "\n" };
            let pattern = format!("^{}\n*$", shown.trim_end().lines().map(line).collect::<String>());
            assert!(
                Regex::new(&pattern).unwrap().is_match(&printed),
                "{}: `{command}` prints\n{printed}",
                page.display()
            );
            ran += 1;
        }
    }
    assert!(ran >= 3, "only {ran} commands were found");
}

#[test]
fn links_lead_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |wanted: &str| {
                fs::read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            let leads = target.exists() && found.get(2).is_none_or(|wanted| has(wanted.as_str()));
            assert!(leads, "{} has {}", page.display(), &found[0]);
        }
    }
}
