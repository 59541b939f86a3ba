//! Changes to what watches the cluster: queries, a stage's `require`, and audits.

use super::Direction::{self, Changed, Looser, Stricter};
use super::change::{Log, Pair, pair};
use crate::api::{Audit, Query, Stage, StageOtherwise};

/// One that comes or goes needs no entry: the expressions that read it have changed too.
pub(super) fn queries(log: &mut Log<'_>, old: &[Query], new: &[Query]) {
    for (index, query) in new.iter().enumerate() {
        if let Some(was) = old.iter().find(|was| was.r#as == query.r#as) {
            let log = &mut log.part(&format!("queries.{}", query.r#as), &format!("queries[{index}]"));
            log.text("promql", Some(&was.promql), Some(&query.promql));
            let empty = (was.may_be_empty, query.may_be_empty);
            log.switch("mayBeEmpty", empty, true, "a metric that is missing no longer makes it unknown");
        }
    }
}

pub(super) fn stage(log: &mut Log<'_>, old: &Stage, new: &Stage) {
    match (&old.require, &new.require) {
        (None, None) => {}
        (Some(_), None) => log.edit(Looser, "", "Its `require` is removed.", old.require.clone(), None),
        (None, Some(_)) => log.edit(Stricter, "require", "It now has a `require`.", None, new.require.clone()),
        (Some(before), Some(after)) => {
            log.require(before, after);
            let [halted, halts] = [old, new].map(|stage| stage.otherwise == Some(StageOtherwise::Halt));
            if halted != halts {
                let message = if halts { "Strengthened from Wait to Halt." } else { "Weakened from Halt to Wait." };
                log.add(Direction::looser_if(halted), "otherwise", message);
            }
        }
    }
}

pub(super) fn audits(log: &mut Log<'_>, old: &[Audit], new: &[Audit]) {
    let renamed = |a: &Audit, b: &Audit| (&a.r#match, &a.require) == (&b.r#match, &b.require);
    for pair in pair(old, new, |a, b| a.name == b.name, renamed) {
        match pair {
            Pair::Removed(audit) => {
                let before = Some(audit.require.clone());
                log.part(&audit.name, "audits").edit(Looser, "", "This audit is removed.", before, None);
            }
            Pair::Added(index, audit) => {
                let mut log = log.part(&audit.name, &format!("audits[{index}]"));
                log.edit(Stricter, "", "A new audit.", None, Some(audit.require.clone()));
            }
            Pair::Kept(old, index, new) => {
                let log = &mut log.part(&new.name, &format!("audits[{index}]"));
                if old.name != new.name {
                    log.add(Changed, "name", format!("Renamed from `{}`, and so is its metric.", old.name));
                }
                match (&old.r#match, &new.r#match) {
                    (None, Some(_)) => {
                        log.edit(Looser, "match", "It no longer asks every node.", None, new.r#match.clone())
                    }
                    (Some(_), None) => {
                        log.edit(Stricter, "match", "It now asks every node.", old.r#match.clone(), None)
                    }
                    (before, after) => log.text("match", before.as_deref(), after.as_deref()),
                }
                log.require(&old.require, &new.require);
            }
        }
    }
}
