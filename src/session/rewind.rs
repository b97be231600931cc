//! `/diff` and `/rewind`.

use super::assemble::Services;
use crate::{
    agent::Agent,
    goal::{Change, ChangeKind},
    permission::Approver,
    protocol::{Event, Format, Outcome, Question, lead_in},
    text,
};

pub async fn show_diff(services: &Services, round: Option<u32>) -> Outcome {
    match services.gate.diff(round).await {
        Ok(text) if text.is_empty() => services.events.emit(Event::output("No changes")),
        Ok(text) => services.events.emit(Event::Output { text, format: Format::Diff }),
        Err(error) => return error.into(),
    }
    Outcome::done()
}

/// Lists what a rewind would change, and asks. The error is how the command ends if there is nothing to carry out.
pub async fn confirm(services: &Services, round: u32) -> Result<Vec<Change>, Outcome> {
    let changes = services.gate.preview_rewind(round).await?;
    if changes.is_empty() {
        services.events.emit(Event::output(format!("The files are already as they were at round {round}")));
        return Err(Outcome::done());
    }
    let plan = plan_of(&changes);
    let why = format!("it puts {} back to round {round}", text::count(changes.len(), "file"));
    match services.permissions.asker.ask(Question::new(&plan, why), Approver::PersonOrFlag).await {
        Ok(_) => Ok(changes),
        Err(why) => Err(Outcome::refused(format!("Nothing was rewound. {why}\n{}", text::head_and_tail(&plan, 2000)))),
    }
}

/// The log and the worker hear of it before the first file changes, since from then on it will be finished.
pub async fn carry_out(services: &Services, round: u32, changes: &[Change], lead: &mut Agent) -> Outcome {
    let rewind = match services.gate.begin_rewind(round).await {
        Ok(rewind) => rewind,
        Err(error) => return Outcome::error(error),
    };
    let undo = rewind.undo;
    services.events.emit(Event::Rewound { round });
    let paths = text::list(&changes.iter().map(|change| &change.path).collect::<Vec<_>>(), 30);
    lead.note(format!("{} to round {round}. Commits stay. Read these again: {paths}]", lead_in::REWOUND));
    let spared = match rewind.finish(&services.gate).await {
        Ok(spared) if spared.is_empty() => String::new(),
        Ok(spared) => format!("Left alone, since no snapshot holds them as they are: {}\n", text::list(&spared, 30)),
        Err(error) => return Outcome::error(error),
    };
    let plan = plan_of(changes);
    let done = format!("Rewound to round {round}. Commits stay as they are. To undo: /rewind {undo}");
    services.events.emit(Event::output(format!("{}\n{spared}{done}", text::head_and_tail(&plan, 4000))));
    Outcome::done()
}

fn plan_of(changes: &[Change]) -> String {
    let step = |change: &Change| {
        let verb = match change.kind {
            ChangeKind::Added => "restore",
            ChangeKind::Changed => "overwrite",
            ChangeKind::Deleted => "delete",
        };
        format!("{verb} {}", change.path)
    };
    changes.iter().map(step).collect::<Vec<_>>().join("\n")
}
