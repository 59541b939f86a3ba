//! The real API server calls the webhook, over TLS and by the chart's own configuration.

use serde_json::Value;

use crate::chart::{Release, document};
use crate::support::{Run, Sandbox, wait_until};

const FACTS: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.7}
  - {name: w-1, talos: v1.11.6, kubelet: v1.33.7}
";
const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/talgate-webhook";

fn policy(require: &str) -> String {
    let rule = format!(r#"{{name: pinned, require: '{require}', message: "Not\nyet."}}"#);
    document("UpgradePolicy", "site", &format!("{{rules: [{rule}]}}"))
}

fn talos(version: &str) -> String {
    document("TalosUpgrade", "talos", &format!("{{talos: {{version: {version}}}}}"))
}

impl Release {
    /// A review that is short of time or facts admits, so one try would fail on a loaded machine.
    #[track_caller]
    fn answers(&self, yaml: &str, admitted: bool, text: &str) {
        let mut last = String::new();
        wait_until(&format!("the answer has {text:?}"), || {
            let output = self.dry_run(yaml);
            assert!(output.code == 0 || (!admitted && output.stderr.contains(text)), "{}", output.stderr);
            if output.stderr != last {
                eprint!("{}", output.stderr);
                last = output.stderr;
            }
            (output.code == 0) == admitted && last.contains(text)
        });
    }

    fn bundle(&self) -> Value {
        self.sandbox.get(CONFIGURATION)["webhooks"][0]["clientConfig"]["caBundle"].clone()
    }
}

#[test]
fn the_webhook_refuses_what_is_wrong_and_the_controller_does_without_it() {
    let release = Release::new(Sandbox::start(FACTS));
    let sandbox = &release.sandbox;
    release.define("talos.dev/v1alpha1", "ServiceAccount", "Namespaced");
    release.define("tuppr.home-operations.com/v1alpha1", "TalosUpgrade", "Cluster");
    release.install("observe=false,webhook.guardTuppr=true");

    // Only the standby serves the webhook.
    let _leader = release.start("leader", &["--webhook-address", "--metrics-address"]);
    sandbox.apply(&(policy(r#"step.to < "v1.12.0""#) + &talos("v1.11.6")));
    release.wait_for("talosupgrades/talos", "UpToDate");
    let standby = release.start("standby", &[]);

    let bad_policy = policy(r#"node.zome == "a""#);
    release.answers(&bad_policy, false, "did you mean `zone`?");
    release.answers(&talos("v1.12.6"), false, r"site/pinned (cp-1, w-1): Not\nyet.");
    release.answers(&talos("v1.11.7"), true, "Warning: talgate: Wait builtin/outage-approval (cp-1)");
    release.answers(&talos("v1.12.6").replace("talgate.dev/", "tuppr.home-operations.com/"), false, "site/pinned");
    // No stored document reads this part of a Node.
    sandbox.apply(&talos("v1.11.7"));
    release.answers(&policy(r#"node.object.status.addresses[1].address != "w-1""#), true, "Deny site/pinned (w-1)");
    sandbox.apply(&talos("v1.11.6"));
    let early = document("UpgradePolicy", "once", "{waivers: [{rule: talos/maintenance, reason: Urgent.}]}");
    release.answers(&early, true, "nothing has the id `talos/maintenance` yet");

    // Applying the chart again keeps the CA, and a replace that drops it is mended.
    let bundle = release.bundle();
    sandbox.apply(&release.helm(&["get", "manifest", "talgate"]).ok());
    assert_eq!(release.bundle(), bundle);
    let patch = |patch: &str| {
        let patch = format!("--patch=[{patch}]");
        sandbox.kubectl(&["patch", "validatingwebhookconfiguration", "talgate-webhook", "--type=json", &patch])
    };
    patch(r#"{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}"#).ok();
    wait_until("the CA is back", || release.bundle() == bundle);
    sandbox.kubectl(&["delete", "secret", "talgate-webhook", "--namespace=talgate"]).ok();
    wait_until("there is a new CA", || release.bundle() != bundle);
    release.answers(&bad_policy, false, "does not compile");

    let mut tighten = patch(r#"{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"}"#);
    tighten.args(["--dry-run=server", "--as=system:serviceaccount:talgate:talgate"]);
    wait_until("talgate may change nothing else", || tighten.run().stderr.contains("only the caBundle"));

    let bundle = release.bundle();
    drop(standby);
    let restarted = release.start("restarted", &[]);
    release.answers(&bad_policy, false, "does not compile");
    assert_eq!(release.bundle(), bundle, "replicas share the certificate");

    drop(restarted);
    assert_eq!(release.dry_run(&bad_policy).code, 0);
    sandbox.apply(&talos("v1.12.6"));
    let ready = release.wait_for("talosupgrades/talos", "Denied");
    assert!(ready["message"].as_str().unwrap().contains("site/pinned"), "{ready}");
    assert!(sandbox.calls().is_empty());
}
