//! The scripts of the GitHub Action and the GitLab recipe, against a stand-in for the APIs on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::fleet::fleet;
use crate::reports::{policy, talos, workers};
use crate::support::{Output, Workspace, repository, run};

const MARKER: &str = "<!-- talgate:plan -->";
const FLEET: (&str, &str) = ("paths", "");

#[derive(Default)]
struct Forge {
    comments: Vec<Value>,
    /// The `Authorization` headers of the last request.
    credentials: Vec<String>,
    read_only: bool,
    /// Whether the token may ask whose it is.
    personal: bool,
}

impl Forge {
    fn comment(&mut self, login: &str, body: &str) {
        let (kind, author) = if login == "ci" { ("Bot", 1) } else { ("User", 2) };
        let id = self.comments.len();
        self.comments
            .push(json!({"id": id, "body": body, "user": {"login": login, "type": kind}, "author": {"id": author}}));
    }

    fn answer(&mut self, method: &str, path: &str, body: &[u8]) -> (u16, Value) {
        let sent = || serde_json::from_slice::<Value>(body).unwrap()["body"].clone();
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let is_list = ["/repos/o/r/issues/7/comments", "/projects/3/merge_requests/7/notes"].contains(&path);
        let edited = match method {
            "PATCH" => path.strip_prefix("/repos/o/r/issues/comments/"),
            "PUT" => path.strip_prefix("/projects/3/merge_requests/7/notes/"),
            _ => None,
        };
        match (method, edited) {
            ("GET", _) if path == "/user" && self.personal => return (200, json!({"id": 1, "login": "ci"})),
            ("GET", _) if is_list => {
                let page: usize = query.strip_prefix("per_page=100&page=").unwrap().parse().unwrap();
                return (200, json!(self.comments.chunks(100).nth(page - 1).unwrap_or_default()));
            }
            ("POST", _) if is_list && !self.read_only => self.comment("ci", sent().as_str().unwrap()),
            (_, Some(id)) if !self.read_only => self.comments[id.parse::<usize>().unwrap()]["body"] = sent(),
            _ => return (403, json!({"message": "Forbidden"})),
        }
        (200, json!({}))
    }
}

fn serve(stream: &TcpStream, forge: &Mutex<Forge>) {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).map_or(0, |it| it.parse().unwrap());
    let mut body = vec![0; length];
    reader.read_exact(&mut body).unwrap();
    let request: Vec<_> = head[0].split(' ').collect();
    forge.lock().unwrap().credentials = head.iter().filter(|it| it.starts_with("Authorization")).cloned().collect();
    let known = head.iter().any(|line| line == "Authorization: Bearer secret" || line == "PRIVATE-TOKEN: secret");
    let (status, answer) =
        if known { forge.lock().unwrap().answer(request[0], request[1], &body) } else { (401, json!({})) };
    write!(reader.into_inner(), "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{answer}").unwrap();
}

/// A repository whose `main` is the base, and a shallow clone of its branch, as CI has.
struct Ci {
    workspace: Workspace,
    forge: Arc<Mutex<Forge>>,
    api: String,
    base: String,
}

impl Ci {
    fn new(base: &[(&str, String)], head: &[(&str, String)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let api = format!("http://{}", listener.local_addr().unwrap());
        let forge = Arc::new(Mutex::new(Forge::default()));
        let served = forge.clone();
        thread::spawn(move || listener.incoming().for_each(|stream| serve(&stream.unwrap(), &served)));

        let commit = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm t --allow-empty";
        let mut workspace = Workspace::new().file("origin/facts.json", workers(["w-1"]).to_string());
        let mut printed = Vec::new();
        for (files, before) in [(base, "git init -qb main"), (head, "git checkout -qb branch")] {
            workspace = files.iter().fold(workspace, |it, (name, text)| it.file(&format!("origin/{name}"), text));
            printed.push(sh(&workspace, "origin", &format!("{before} && {commit} && git rev-parse HEAD")));
        }
        sh(&workspace, "", "git clone -q --depth=1 \"file://$PWD/origin\" clone");
        Self { workspace, forge, api, base: printed[0].trim().to_owned() }
    }

    /// Leaves the clone at the merge commit, after `main` has moved on by `meanwhile`.
    fn merged(mut self, meanwhile: &[(&str, String)]) -> Self {
        sh(&self.workspace, "origin", "git checkout -q main");
        self.workspace =
            meanwhile.iter().fold(self.workspace, |it, (name, text)| it.file(&format!("origin/{name}"), text));
        let merge = "git config user.name t; git config user.email t@example.com; git add -A; git commit -qm t --allow-empty; \
                     git checkout -qb merge; git merge -q --no-ff -m m branch";
        sh(&self.workspace, "origin", merge);
        sh(&self.workspace, "", "rm -r clone; git clone -q --depth=1 \"file://$PWD/origin\" clone");
        self
    }

    /// With `paths`, unless they are given as empty. A name with a dot is one of the runner's own values.
    fn action(&self, given: &[(&str, &str)]) -> Output {
        let action = yaml("action.yml");
        let head = sh(&self.workspace, "origin", "git rev-parse branch");
        let is_fleet = given.contains(&FLEET);
        let usual = [
            ("paths", "cluster"),
            ("facts", if is_fleet { "" } else { "facts.json" }),
            ("token", "secret"),
            ("binary", env!("CARGO_BIN_EXE_talgate")),
            ("github.event.pull_request.number", "7"),
            ("github.event.pull_request.base.sha", &self.base),
            ("github.event.pull_request.head.sha", head.trim()),
            ("github.event.pull_request.head.repo.full_name", "o/r"),
            ("github.action_ref", "main"),
        ];
        let defaults = action["inputs"]
            .as_object()
            .unwrap()
            .iter()
            .filter_map(|(name, it)| Some((&**name, it["default"].as_str()?)));
        let key = |name: &str| if name.contains('.') { name.to_owned() } else { format!("inputs.{name}") };
        let values = defaults.chain(usual).chain(given.iter().copied());
        let mut values: Values = values.map(|(name, value)| (key(name), value.to_owned())).collect();

        fs::write(self.workspace.path("summary"), "").unwrap();
        let mut all = Output { code: 0, stdout: String::new(), stderr: String::new() };
        for step in action["runs"]["steps"].as_array().unwrap() {
            if all.code != 0 || !step["if"].as_str().is_none_or(|condition| holds(condition, &values)) {
                continue;
            }
            let (output, outputs) = match step["uses"].as_str() {
                Some(name) => self.cache(name, &value(step["with"]["key"].as_str().unwrap(), &values)),
                None => (self.script(step, &values), self.read("outputs")),
            };
            let id = step["id"].as_str().unwrap_or_default();
            let outputs = outputs.lines().filter_map(|line| line.split_once('='));
            values.extend(outputs.map(|(name, value)| (format!("steps.{id}.outputs.{name}"), value.to_owned())));
            all =
                Output { code: output.code, stdout: all.stdout + &output.stdout, stderr: all.stderr + &output.stderr };
        }
        all
    }

    fn script(&self, step: &Value, values: &Values) -> Output {
        let mut command = bash(&self.workspace, "clone", step["run"].as_str().unwrap());
        if step.get("working-directory").is_some() {
            command.current_dir(repository());
        }
        for (name, expression) in step["env"].as_object().unwrap() {
            command.env(name, value(expression.as_str().unwrap(), values));
        }
        fs::write(self.workspace.path("outputs"), "").unwrap();
        for (name, file) in [("GITHUB_STEP_SUMMARY", "summary"), ("GITHUB_OUTPUT", "outputs"), ("RUNNER_TEMP", "")] {
            command.env(name, self.workspace.path(file));
        }
        command.envs([("GITHUB_API_URL", &self.api), ("GITHUB_SERVER_URL", &self.api)]);
        run(command.env("GITHUB_ACTION_PATH", repository()).env("GITHUB_REPOSITORY", "o/r"), "")
    }

    /// A stand-in for actions/cache, and its outputs.
    fn cache(&self, action: &str, key: &str) -> (Output, String) {
        let script = match action.contains("/save@") {
            true => format!("cp -R talgate-built {key}"),
            false => format!(
                "rm -rf talgate-built; [[ ! -e {key} ]] || {{ cp -R {key} talgate-built; echo cache-hit=true; }}"
            ),
        };
        let output = run(&mut bash(&self.workspace, "", &script), "");
        let outputs = output.stdout.clone();
        (output, outputs)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.workspace.path(name)).unwrap()
    }

    fn bodies(&self) -> Vec<String> {
        self.forge.lock().unwrap().comments.iter().map(|it| it["body"].as_str().unwrap().to_owned()).collect()
    }
}

type Values = HashMap<String, String>;

/// `${{ a || b }}`.
fn value(expression: &str, values: &Values) -> String {
    let names = expression.trim_matches(['$', '{', '}', ' ']).split(" || ");
    names.filter_map(|name| values.get(name)).find(|value| !value.is_empty()).cloned().unwrap_or_default()
}

/// `a == 'x' && b != 'y'`.
fn holds(condition: &str, values: &Values) -> bool {
    condition.split(" && ").all(|test| {
        let [name, operator, text] = test.split(' ').collect::<Vec<_>>()[..] else { panic!("cannot read {test}") };
        (value(name, values) == text.trim_matches('\'')) == (operator == "==")
    })
}

fn yaml(name: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(repository().join(name)).unwrap()).unwrap()
}

fn bash(workspace: &Workspace, folder: &str, script: &str) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_talgate")).parent().unwrap();
    let mut command = Command::new("bash");
    command.args(["-eo", "pipefail", "-c", script]).current_dir(workspace.path(folder)).env_clear();
    command.env(
        "PATH",
        format!("{}:{}:{}", workspace.path("bin").display(), binaries.display(), env::var("PATH").unwrap()),
    );
    command.env("HOME", workspace.path("")).env("TMPDIR", workspace.path(""));
    command
}

fn sh(workspace: &Workspace, folder: &str, script: &str) -> String {
    run(&mut bash(workspace, folder, script), "").exits(0).stdout.clone()
}

fn bump(version: &str) -> Ci {
    let rule = |effect| policy(&format!("{{rules: [{{name: r, require: node.ready, otherwise: {effect}}}]}}"));
    let base = [("cluster/t.yaml", talos("v1.12.2", "")), ("cluster/p.yaml", rule("Deny"))];
    Ci::new(&base, &[("cluster/t.yaml", talos(version, "")), ("cluster/p.yaml", rule("Warn"))])
}

#[test]
fn one_comment_is_kept_up_to_date_among_many() {
    let ci = bump("v1.12.6");
    (0..150).for_each(|_| ci.forge.lock().unwrap().comment("other", MARKER));
    ci.action(&[]).exits(0).says("::warning file=cluster/p.yaml,line=4,");
    assert_eq!(ci.bodies()[150], ci.read("summary"));
    assert!(ci.read("summary").contains("Adds 1 step and 1 reboot.") && ci.read("summary").contains("Deny to Warn"));
    assert!(ci.read("outputs").starts_with("verdict=Allowed\nloosened=true\n"));
    assert_eq!(sh(&ci.workspace, "clone", "git status --porcelain"), "");

    for personal in [false, true] {
        ci.forge.lock().unwrap().personal = personal;
        ci.action(&[("max-facts-age", "1h")]).exits(3);
        let bodies = ci.bodies();
        assert!(bodies.len() == 151 && bodies[150].contains("talgate: Unknown") && bodies[0] == MARKER);
    }
    ci.action(&[("name", "staging"), ("base", "")]).exits(0);
    assert!(ci.bodies()[151].starts_with("<!-- talgate:staging -->") && ci.read("outputs").contains("loosened=false"));
}

#[test]
fn without_write_access_the_summary_and_the_verdict_remain() {
    for (version, code, verdict) in [("v1.12.6", 0, "Allowed"), ("v1.12.1", 1, "Denied")] {
        let ci = bump(version);
        ci.forge.lock().unwrap().read_only = true;
        ci.action(&[]).exits(code).says("only in the job summary");
        assert!(ci.bodies().is_empty() && ci.read("summary").contains(verdict));
    }
}

#[test]
fn bad_documents_and_arguments_replace_the_last_plan() {
    let ci = bump("'##[error]x'");
    let output = ci.action(&[]);
    let (quoted, rest) = output.exits(2).stdout.split_once("::error file=cluster/t.yaml,line=5").unwrap();
    assert!(quoted.starts_with("::stop-commands::") && quoted.ends_with("::\n") && !rest.contains("##["));
    assert!(ci.bodies()[0].contains("cluster/t.yaml:5") && ci.read("outputs").contains("verdict=Invalid"));
    ci.action(&[("args", "--no-such-flag")]).exits(2);
    assert!(ci.bodies().len() == 1 && ci.bodies()[0].contains("talgate did not run"));
    ci.action(&[("name", "a --> b")]).exits(2).says("The input 'name'");
}

#[test]
fn new_paths_and_changed_facts_are_pointed_out() {
    let path = "a b/$(touch x).yaml";
    let ci = Ci::new(&[], &[(path, talos("v1.12.6", "")), ("facts.json", workers(["w-2"]).to_string())]);
    ci.action(&[("paths", &format!("\n  {path}\n")), ("comment", "false")]).exits(0).says("The facts differ");
    assert!(ci.read("summary").contains("The base has no upgrade or policy."));
    assert!(ci.bodies().is_empty() && !ci.workspace.path("clone/x").exists());
    ci.action(&[("paths", path), ("base", "missing")]).exits(0).says("could not be fetched");
}

#[test]
fn a_version_in_a_variable_file_is_compared() {
    let base = [("cluster/t.yaml", talos("'${V}'", "")), ("v.env", "V=v1.12.2".to_owned())];
    let ci = Ci::new(&base, &[("v.env", "V=v1.12.6".to_owned())]);
    ci.action(&[("var-files", "v.env")]).exits(0);
    assert!(ci.read("summary").contains("Adds 1 step") && ci.read("outputs").contains("loosened=false"));
}

#[test]
fn the_base_is_fetched_with_the_token_alone() {
    let ci = bump("v1.12.6");
    let kept = format!("git config http.{}/.extraheader 'Authorization: kept'", ci.api);
    sh(&ci.workspace, "clone", &format!("git remote set-url origin {}/o/r && {kept}", ci.api));
    ci.action(&[("comment", "false")]).exits(0).says("could not be fetched");
    assert_eq!(ci.forge.lock().unwrap().credentials, ["Authorization: Basic eC1hY2Nlc3MtdG9rZW46c2VjcmV0"]);
}

fn fleet_at(version: &str, head: &[(&str, String)]) -> Ci {
    let fleet = fleet(&["name: home, kustomize: cluster, facts: facts.json, context: home"]);
    let listing = "resources: [t.yaml]".to_owned();
    Ci::new(
        &[("talgate.yaml", fleet), ("cluster/kustomization.yaml", listing), ("cluster/t.yaml", talos(version, ""))],
        head,
    )
}

#[test]
fn a_fleet_is_compared_with_the_merge_commits_first_parent() {
    let ci = fleet_at("v1.12.2", &[("app.yaml", String::new())]).merged(&[("cluster/t.yaml", talos("v1.12.6", ""))]);
    ci.action(&[FLEET, ("comment", "changes")]).exits(0);
    assert!(ci.read("outputs").starts_with("verdict=UpToDate\nloosened=false\n") && ci.bodies().is_empty());
    ci.action(&[FLEET, ("comment", "changes"), ("base", &ci.base)]).exits(0);
    assert!(ci.bodies()[0].contains("talgate: Allowed in `home`"));
    // A comment that is there is never left out of date.
    ci.action(&[FLEET, ("comment", "changes")]).exits(0);
    assert!(ci.bodies().len() == 1 && ci.bodies()[0].contains("talgate: UpToDate"));
}

#[test]
fn a_fleet_is_not_planned_without_its_base() {
    let ci = fleet_at("v1.12.6", &[("cluster/t.yaml", talos("v1.12.2", ""))]).merged(&[]);
    ci.action(&[FLEET]).exits(1);
    sh(
        &ci.workspace,
        "",
        "rm -r clone; git clone -q --depth=1 \"file://$PWD/origin\" clone; git -C clone remote remove origin",
    );
    ci.action(&[FLEET]).exits(2);
    assert!(ci.bodies()[0].contains("fetch-depth: 2") && ci.read("outputs").contains("verdict=Invalid"));
}

#[test]
fn a_fork_is_planned_from_git_and_never_live() {
    let ci = fleet_at("v1.12.2", &[("cluster/t.yaml", talos("v1.12.6", ""))]).merged(&[]);
    ci.action(&[FLEET, ("live", "true")]).exits(3).says("The cluster cannot be read");
    ci.forge.lock().unwrap().read_only = true;
    ci.action(&[FLEET, ("live", "true"), ("github.event.pull_request.head.repo.full_name", "other/r")]).exits(0);
    assert!(ci.read("summary").contains("talgate: Allowed"));
}

#[test]
fn what_is_not_watched_installs_and_plans_nothing() {
    let ci = fleet_at("v1.12.6", &[("app.yaml", String::new())]).merged(&[]);
    let ci = Ci { workspace: ci.workspace.file("bin/cargo", "#!/bin/sh\nexit 1\n"), ..ci };
    sh(&ci.workspace, "", "chmod +x bin/cargo");
    ci.action(&[FLEET, ("watch", "cluster\n*.json"), ("binary", "")]).exits(0);
    assert!(ci.read("outputs").starts_with("verdict=Skipped\n") && ci.bodies().is_empty());
    ci.action(&[FLEET, ("watch", "*.yaml")]).exits(0);
    assert!(ci.read("outputs").starts_with("verdict=UpToDate\n"));
    ci.action(&[FLEET, ("watch", "clutser")]).exits(2).says("matches no file");
}

#[test]
fn a_build_is_cached_and_reaches_clusters_only_if_it_must() {
    let cargo = "#!/bin/bash\necho \"$*\" >>~/builds\nmkdir -p \"${!#}/release\"\n\
                 printf '#!/bin/sh\\nexec talgate \"$@\"' >\"${!#}/release/talgate\"\nchmod +x \"${!#}/release/talgate\"\n";
    let ci = bump("v1.12.1");
    let ci = Ci { workspace: ci.workspace.file("bin/cargo", cargo), ..ci };
    sh(&ci.workspace, "", "chmod +x bin/cargo");
    for _ in 0..2 {
        ci.action(&[("binary", "")]).exits(1);
    }
    ci.action(&[("binary", ""), ("facts", "")]).exits(2);
    let small: Vec<_> = ci.read("builds").lines().map(|line| line.contains("--no-default-features")).collect();
    assert_eq!(small, [true, false]);
}

#[test]
fn no_expression_is_written_into_a_script() {
    for step in yaml("action.yml")["runs"]["steps"].as_array().unwrap() {
        assert!(!step["run"].as_str().unwrap_or_default().contains("${{"));
    }
}

#[test]
fn the_gitlab_recipe_keeps_one_note() {
    let ci = bump("v1.12.1");
    ci.forge.lock().unwrap().personal = true;
    (0..120).for_each(|_| ci.forge.lock().unwrap().comment("other", MARKER));
    let recipe = yaml("examples/ci/gitlab-ci.yml");
    let script: Vec<_> = recipe["talgate"]["script"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    for token in ["secret", "secret", "wrong"] {
        let variables = [
            ("CLUSTER", "cluster"),
            ("FACTS", "facts.json"),
            ("TALGATE_TOKEN", token),
            ("CI_API_V4_URL", &ci.api),
            ("CI_MERGE_REQUEST_PROJECT_ID", "3"),
            ("CI_MERGE_REQUEST_IID", "7"),
            ("CI_MERGE_REQUEST_DIFF_BASE_SHA", &ci.base),
        ];
        let output = run(bash(&ci.workspace, "clone", &script.join("\n")).envs(variables), "");
        assert_eq!(output.exits(1).stdout.contains("could not be written"), token == "wrong");
        let bodies = ci.bodies();
        assert!(bodies.len() == 121 && bodies[120].contains("talgate: Denied") && bodies[120].contains("Deny to Warn"));
    }
}
