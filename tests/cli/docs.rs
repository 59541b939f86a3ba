//! The examples in the README and under docs/ do what they say, and every link to a page leads to it.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

use crate::support::{Workspace, repository, run, talgate};

fn files(folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(repository().join(folder)).into_iter();
    entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file())
}

fn pages() -> Vec<(PathBuf, String)> {
    let paths = ["README.md", "docs", "examples", "policies"].into_iter().flat_map(files);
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

/// The lines outside code blocks, in which `#` starts a comment and not a heading.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    let mut in_code = false;
    text.lines().filter(move |line| {
        in_code ^= line.trim_start().starts_with("```");
        !in_code
    })
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

/// The relative targets of a page's links and pictures, in Markdown and in HTML.
fn links(text: &str) -> Vec<String> {
    let link = Regex::new(r#"\]\(([^):]+)\)|\b(?:href|src|srcset)="([^":]+)""#).unwrap();
    let found = prose(text).flat_map(|line| link.captures_iter(line));
    found.map(|found| found.get(1).or(found.get(2)).unwrap().as_str().to_owned()).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').map_or((link, None), |(file, wanted)| (file, Some(wanted)));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let has = |wanted: &str| {
        prose(&fs::read_to_string(&target).unwrap()).any(|line| line.starts_with('#') && anchor(line) == wanted)
    };
    target.exists() && wanted.is_none_or(has)
}

#[test]
fn links_lead_somewhere() {
    let mut checked = 0;
    for (page, text) in pages() {
        for link in links(&text) {
            assert!(leads_somewhere(&page, &link), "{} links to {link}", page.display());
            checked += 1;
        }
    }
    assert!(checked >= 100, "only {checked} links were found");
}

#[test]
fn each_kind_of_broken_link_is_found() {
    let text = "# A `real` one\n[a](#a-real-one) [b](README.md) [c](https://a.example)\n\
        [d](gone.md) [e](#gone) [f](#comment) <img src=\"gone.png\">\n```sh\n# comment\n```\n";
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("README.md");
    fs::write(&page, text).unwrap();
    let broken: Vec<_> = links(text).into_iter().filter(|link| !leads_somewhere(&page, link)).collect();
    assert_eq!(broken, ["gone.md", "#gone", "#comment", "gone.png"]);
}

/// Whatever the product prints comes from these files: messages, reports, alerts, the chart's notes and the Action.
#[test]
fn pages_that_the_source_names_exist() {
    let mention = Regex::new(r"\bdocs/[\w/-]+\.md(#[\w-]+)?").unwrap();
    let sources = ".github Cargo.toml action action.yml benches charts crds deploy examples policies scripts src tests";
    let mut checked = 0;
    for file in sources.split(' ').flat_map(files) {
        for found in mention.find_iter(&String::from_utf8_lossy(&fs::read(&file).unwrap())) {
            let link = found.as_str();
            assert!(leads_somewhere(&repository().join("README.md"), link), "{} names {link}", file.display());
            checked += 1;
        }
    }
    assert!(checked >= 10, "only {checked} mentions were found");
}

#[test]
fn the_index_lists_every_page() {
    let index = repository().join("docs/README.md");
    let listed: Vec<_> =
        links(&fs::read_to_string(&index).unwrap()).iter().map(|it| index.with_file_name(it)).collect();
    for (page, _) in pages().iter().filter(|(page, _)| page.starts_with(repository().join("docs"))) {
        assert!(*page == index || listed.contains(page), "add {} to the index", page.display());
    }
}
