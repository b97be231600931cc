//! `/diff`, `/undo` and `/rewind`.

use super::assemble::Services;
use crate::{
    agent::Agent,
    gate::{RewindTo, name_of_point},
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
    if round.is_none_or(|round| round == 0)
        && let Some((conditions, text)) = services.gate.earlier_work().await
    {
        let goals = text::brief(&text::list(&conditions, 3), 200);
        services.events.emit(Event::output(format!("Before that, for the goal that this one replaced ({goals}):")));
        services.events.emit(Event::Output { text, format: Format::Diff });
    }
    Outcome::done()
}

/// Lists what a rewind would change, and asks. The error is how the command ends if there is nothing to carry out.
pub async fn confirm(services: &Services, to: RewindTo) -> Result<Vec<Change>, Outcome> {
    let changes = services.gate.preview_rewind(to).await?;
    if changes.is_empty() && to != RewindTo::BeforeLastRun {
        services.events.emit(Event::output(format!("The files are already as they were at {}", place(to))));
        return Err(Outcome::done());
    }
    let plan = plan_of(&changes);
    let mut why = format!("it puts {} back to {}", text::count(changes.len(), "file"), place(to));
    let mut approver = Approver::PersonOrFlag;
    if services.gate.is_shared_now() {
        why += ", while another goalgate is working in this folder";
        approver = Approver::PersonOnly;
    }
    match services.permissions.asker.ask(Question::new(&plan, why), approver).await {
        Ok(_) => Ok(changes),
        Err(why) => Err(Outcome::refused(format!("Nothing was rewound. {why}\n{}", text::head_and_tail(&plan, 2000)))),
    }
}

fn place(to: RewindTo) -> String {
    match to {
        RewindTo::Number(number) => name_of_point(number),
        RewindTo::BeforeLastRun => "before the last request".into(),
    }
}

/// The log and the worker hear of it before the first file changes, since from then on it will be finished.
pub async fn carry_out(services: &Services, to: RewindTo, changes: &[Change], lead: &mut Agent) -> Outcome {
    let rewind = match services.gate.begin_rewind(to).await {
        Ok(rewind) => rewind,
        Err(error) => return Outcome::error(error),
    };
    let undo = rewind.undo;
    services.events.emit(Event::Rewound { round: rewind.number });
    let paths = text::list(&changes.iter().map(|change| &change.path).collect::<Vec<_>>(), 30);
    lead.note(format!("{} to {}. Commits stay. Read these again: {paths}]", lead_in::REWOUND, place(to)));
    let spared = match rewind.finish(&services.gate).await {
        Ok(spared) => spared,
        Err(error) => return Outcome::error(error),
    };
    let done: Vec<_> = changes.iter().filter(|change| !spared.contains(&change.path)).cloned().collect();
    let plan = plan_of(&done);
    let spared = match text::list(&spared, 30) {
        names if names.is_empty() => names,
        names => format!("Left alone, since they have changed again or no snapshot holds them: {names}\n"),
    };
    let done = format!("Rewound to {}. Commits stay as they are. To undo: /rewind {undo}", place(to));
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
