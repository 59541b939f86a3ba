//! The commands that steer the controller, against a server that is no API server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::Workspace;

#[test]
fn a_reply_that_is_no_list_is_not_a_cluster_without_upgrades() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "users": [{"name": "u", "user": {}}],
    });
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}").ok();
        }
    });
    let workspace = Workspace::new().file("kubeconfig", kubeconfig.to_string());
    for command in ["status", "suspend"] {
        workspace.run(&[command, "--kubeconfig=kubeconfig"]).exits(3).says("reply is not as expected");
    }
}

#[test]
fn the_line_for_a_reboot_needs_no_cluster() {
    let workspace = Workspace::new();
    let output = workspace.run(&["reboot", "a\nb: c", "--after=2027-01-11T01:00:00+01:00"]);
    let read: serde_json::Value = serde_saphyr::from_str(&output.exits(0).stdout).unwrap();
    assert_eq!(read, json!({"rebootAfter": "2027-01-11T00:00:00Z"}));
    workspace.run(&["reboot"]).exits(0).says("rebootAfter: \"2");
    workspace.run(&["reboot", "--after=tomorrow"]).exits(2);
}
