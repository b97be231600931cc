//! From the settings to a session, and on to any other that the user picks.

use goalgate::{
    config::{Dirs, Source, Sources},
    protocol::Command,
    session::AgentSession,
};

use super::{
    Failure,
    args::Args,
    demo,
    present::{Ended, present},
    trust, working_folder,
};
use crate::{
    tui::{self, Picked, SetUp, Stay},
    view::Shown,
};

pub fn read_sources(args: &Args) -> Result<Sources, Failure> {
    let mut sources = Sources::read(&working_folder()?, Dirs::locate()?)?;
    sources.variables.set(Source::Flag, "MODEL_ID", args.model.as_deref().unwrap_or_default());
    sources.variables.set(Source::Flag, "GOALGATE_EFFORT", args.effort.as_deref().unwrap_or_default());
    Ok(sources)
}

pub async fn run(mut args: Args) -> Result<u8, Failure> {
    let mut first = args.prompt.as_deref().map(Command::parse).transpose().map_err(Failure::Usage)?;
    if first == Some(Command::Quit) {
        return Ok(0);
    }
    if let Some(Command::Extension { name, .. }) = &first
        && tui::is_own_command(name)
    {
        return Err(Failure::Usage(format!(
            "/{name} works only when typed in the dashboard; `goalgate -c` reopens it"
        )));
    }
    if first.is_none() && !args.wants_dashboard() {
        return Err(Failure::Usage("without the dashboard, a prompt is needed: goalgate \"/goal CONDITION\"".into()));
    }
    loop {
        let sources = read_sources(&args)?;
        if first.is_none() && sources.is_blank() {
            match tui::set_up(&sources.dirs).await? {
                SetUp::Saved => continue,
                SetUp::Demo => return demo::run(&args).await,
                SetUp::Quit => return Ok(0),
            }
        }
        let settings = sources.resolve(&trust::establish(&args, &sources)?)?;
        let session = Shown::start(AgentSession::builder(settings.clone()).options(args.session_options()))?;
        let stay = if first.is_some() { Stay::ForOneRun } else { Stay::UntilQuit };
        match present(&args, &settings, session, first.take(), stay).await? {
            Ended { next: Some(picked), .. } => go_to(&mut args, picked)?,
            Ended { code, .. } => return Ok(code),
        }
    }
}

pub async fn board(mut args: Args) -> Result<u8, Failure> {
    if !args.wants_dashboard() {
        return Err(Failure::Usage(
            "the board needs a terminal; `goalgate sessions --all` prints the same list".into(),
        ));
    }
    let Some(picked) = tui::board(&Dirs::locate()?).await? else { return Ok(0) };
    go_to(&mut args, picked)?;
    run(args).await
}

/// Flags that loosen the rules were given for one folder, and don't follow the user to another.
fn go_to(args: &mut Args, picked: Picked) -> Result<(), Failure> {
    if picked.folder != working_folder()? {
        std::env::set_current_dir(&picked.folder)
            .map_err(|error| Failure::Usage(format!("{}: {error}", picked.folder.display())))?;
        args.trust = false;
        args.yes = false;
        args.allow_write = Vec::new();
        args.allow_read = Vec::new();
        args.report = None;
    }
    args.resume = Some(picked.id);
    args.continue_latest = false;
    Ok(())
}
