//! Shows a session through the front end that suits the terminal, and closes it.

use std::io;

use goalgate::{
    config::Settings,
    protocol::{Command, Event, Status},
};

use super::{Failure, args::Args, debug_log};
use crate::{
    headless::{self, Closing, Style},
    signals::Signals,
    tui::{self, Next, Stay},
    view::{ReportFile, Shown},
};

pub struct Ended {
    pub code: u8,
    /// The session that the user chose to go on to.
    pub next: Option<Next>,
}

pub async fn present(
    args: &Args,
    settings: &Settings,
    mut shown: Shown,
    first: Vec<Command>,
    stay: Stay,
) -> Result<Ended, Failure> {
    debug_log::direct_to(&shown.session.opening.stored.path, settings.secrets());
    let ended = show(args, settings, &mut shown, first, stay).await;
    close(&mut shown).await;
    ended
}

/// No front end is left to show what the session says as it closes.
async fn close(shown: &mut Shown) -> Vec<Event> {
    let last = shown.session.close().await;
    for event in &last {
        if let Event::Notice { text } = event {
            headless::say(io::stderr(), &format!("note: {text}"));
        }
    }
    last
}

async fn show(
    args: &Args,
    settings: &Settings,
    shown: &mut Shown,
    first: Vec<Command>,
    stay: Stay,
) -> Result<Ended, Failure> {
    let report = args.report.clone().map(ReportFile::new).transpose().map_err(Failure::Usage)?;
    let mut closing = Closing::new(shown.summary.clone(), report);
    let keys =
        tui::Keymap::new(settings.key_bindings()).map_err(|why| Failure::Usage(format!("settings.json: {why}")))?;
    let mut signals = Signals::listen()?;
    for command in first {
        shown.session.send(command)?;
    }
    if !args.wants_dashboard() {
        let style = if args.json { Style::Json } else { Style::Text };
        headless::run(shown, style, &mut closing, &mut signals).await;
        return Ok(Ended { code: closing.finish(style), next: None });
    }
    let next = tui::dashboard(shown, settings, keys, stay, &mut signals, |event| closing.apply(event)).await;
    for event in &close(shown).await {
        closing.apply(event);
    }
    let next = next?;
    if stay == Stay::ForOneRun {
        return Ok(Ended { code: closing.finish(Style::Text), next: None });
    }
    if closing.has_active_goal() && next.is_none() && shown.greeting.is_none() {
        headless::say(io::stderr(), "The goal is kept. `goalgate --continue` reopens it.");
    }
    Ok(Ended { code: if signals.was_told_to_stop() { Status::Interrupted.exit_code() } else { 0 }, next })
}
