//! Progress on standard error. It is drawn only on a terminal.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

/// Clusters are read side by side, each with a line.
static LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn spinner(message: String) -> ProgressBar {
    let bar = LINES.add(ProgressBar::no_length().with_style(ProgressStyle::default_spinner()).with_message(message));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// Counts the clusters that are done.
pub fn of_clusters(all: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24} {pos} of {len} clusters").expect("the template is valid");
    let bar = LINES.add(ProgressBar::new(all as u64).with_style(style));
    bar.tick();
    bar
}
