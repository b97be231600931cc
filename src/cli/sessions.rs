//! `goalgate sessions` and `goalgate report`.

use std::io;

use goalgate::{config::Dirs, session::SessionDir, text};

use super::{
    Failure,
    args::{Args, SessionsAction},
    working_folder,
};
use crate::{
    headless::say,
    view::{Report, StoredView},
};

pub fn report(id: Option<&str>, as_json: bool) -> Result<(), Failure> {
    let dirs = Dirs::locate()?;
    let sessions = match id {
        Some(id) => vec![SessionDir::find(&dirs, id)?],
        None => SessionDir::list(&dirs, Some(&working_folder()?)),
    };
    for session in sessions {
        let summary = StoredView::read(&session)?.summary;
        if summary.goal.is_some() {
            let report = Report::new(&summary);
            say(io::stdout(), &if as_json { report.json() } else { report.markdown() });
            return Ok(());
        }
    }
    let place = id.map_or("any of this folder's sessions".into(), |id| format!("session {id}"));
    Err(Failure::Usage(format!("there is nothing to report: no goal was set in {place}")))
}

/// One of the dashboard's own commands, given as the prompt. Some can be answered from the log.
pub fn answer(command: &str, args: &Args) -> Result<(), Failure> {
    let dirs = Dirs::locate()?;
    match command {
        "report" => report(args.resume.as_deref(), args.json),
        "cost" => {
            let session = match &args.resume {
                Some(id) => SessionDir::find(&dirs, id)?,
                None => SessionDir::latest(&dirs, &working_folder()?)?,
            };
            say(io::stdout(), &StoredView::read(&session)?.summary.cost());
            Ok(())
        }
        _ => {
            Err(Failure::Usage(format!("/{command} works only when typed in the dashboard; `goalgate -c` reopens it")))
        }
    }
}

pub fn manage(all: bool, action: Option<&SessionsAction>) -> Result<(), Failure> {
    let dirs = Dirs::locate()?;
    if let Some(SessionsAction::Delete { ids }) = action {
        for id in ids {
            SessionDir::find(&dirs, id)?.delete()?;
            say(io::stdout(), &format!("Deleted {id}"));
        }
        return Ok(());
    }
    let folder = working_folder()?;
    let sessions = SessionDir::list(&dirs, (!all).then_some(&folder));
    if sessions.is_empty() {
        say(io::stderr(), if all { "No sessions." } else { "No sessions in this folder; --all lists every folder's." });
    }
    for session in sessions {
        let line = match StoredView::read(&session) {
            Ok(view) => {
                let place = if all { format!("{}  ", dirs.abbreviate(view.log.folder())) } else { String::new() };
                format!("{:17}  {place}{}", view.summary.state().word(), text::brief(view.title(), 80))
            }
            Err(error) => error.to_string(),
        };
        say(io::stdout(), &format!("{}  {line}", session.id));
    }
    Ok(())
}
