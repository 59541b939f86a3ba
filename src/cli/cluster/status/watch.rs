//! `talgate status --watch`. Each cluster is asked at its own pace, so a silent one holds up no other.

use std::cell::RefCell;
use std::io::IsTerminal;
use std::time::Duration;

use futures::future::join_all;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::sync::{Notify, Semaphore};
use tokio::time::sleep;

use super::summary::{StatusSummary, read_status};
use crate::cli::cluster::fleet::AT_ONCE;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::kubernetes::Client;

const INTERVAL: Duration = Duration::from_secs(1);
/// Answers that come close together are shown together.
const REDRAW: Duration = Duration::from_millis(200);

pub struct Source {
    /// None if there is no way to ask.
    pub client: Option<Client>,
    pub first: StatusSummary,
}

/// Until every cluster has settled, or one needs a person. Gives the last of each, which it has not shown.
pub async fn watch(
    sources: Vec<Source>,
    colour: bool,
    text: Option<&impl Fn(&[StatusSummary]) -> String>,
) -> Vec<StatusSummary> {
    let (clients, first): (Vec<_>, Vec<_>) = sources.into_iter().map(|it| (it.client, it.first)).unzip();
    let (summaries, changed, slots) = (RefCell::new(first), Notify::new(), Semaphore::new(AT_ONCE));
    let follow = async |index: usize, client: &Client| {
        loop {
            sleep(INTERVAL).await;
            let _slot = slots.acquire().await;
            let read = read_status(client, colour).await;
            let summary = &mut summaries.borrow_mut()[index];
            match read {
                Ok(read) => *summary = read,
                // One that has never answered is not waited for.
                Err(_) if summary.settled && summary.exit == Exit::Unknown && summary.upgrades.is_empty() => {}
                // The API server is away while a single control plane reboots.
                Err(cause) => *summary = StatusSummary::unread(format!("Trying again: {cause}"), false),
            }
            changed.notify_one();
        }
    };
    let followed = clients.iter().enumerate().filter_map(|(index, client)| Some(follow(index, client.as_ref()?)));
    let show = async {
        let display = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
        display.set_style(ProgressStyle::with_template("{msg}").expect("the template is valid"));
        let mut shown = String::new();
        while !has_ended(&summaries.borrow()) {
            match text.map(|text| text(&summaries.borrow())) {
                Some(text) if std::io::stdout().is_terminal() && !display.is_hidden() => display.set_message(text),
                Some(text) if text != shown => {
                    output::print(format!("{text}\n"), Exit::Success);
                    shown = text;
                }
                Some(_) | None => {}
            }
            sleep(REDRAW).await;
            changed.notified().await;
        }
        display.finish_and_clear();
    };
    tokio::select! {
        biased;
        () = show => {}
        _ = join_all(followed) => {}
    }
    summaries.into_inner()
}

/// Those that follow a stalled cluster would wait for ever.
fn has_ended(summaries: &[StatusSummary]) -> bool {
    summaries.iter().all(|it| it.settled) || summaries.iter().any(|it| it.settled && it.exit == Exit::Denied)
}
