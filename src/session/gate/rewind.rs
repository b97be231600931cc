//! `/diff` and `/rewind`.

use std::io;

use super::{Gate, watch::Watch};
use crate::{
    agent::Agent,
    goal::ChangeKind,
    permission::Approver,
    protocol::{Event, Format, Outcome, Question},
    text,
    workspace::{Author, Snapshots, Store},
};

const DIFF_BYTES: u64 = 2 << 20;

fn require(snapshots: &Snapshots, round: u32) -> io::Result<()> {
    let newest = snapshots.store.newest().unwrap_or(0);
    let known = round <= newest && snapshots.store.has(round);
    known
        .then_some(())
        .ok_or_else(|| io::Error::other(format!("there is no round {round}; they go from 0 to {newest}")))
}

impl Gate {
    fn last_watch(&self) -> Result<Watch, Outcome> {
        let goal = self.events.summary().goal.clone();
        Ok(self.watch_for(&goal.ok_or_else(|| Outcome::refused("there are no snapshots until a goal is set"))?))
    }

    /// One round's own change, or all that has changed since round 0.
    pub async fn patch(&self, round: Option<u32>) -> Result<String, Outcome> {
        let watch = self.last_watch()?;
        let patch = watch.with(move |watched| {
            let snapshots = watched.snapshots()?;
            let (from, to) = match round.filter(|&round| round > 0) {
                Some(round) => require(snapshots, round).map(|()| (round - 1, round))?,
                None => snapshots.take(Store::NOW).map(|()| (0, Store::NOW))?,
            };
            snapshots.store.patch(from, to, &[], DIFF_BYTES)
        });
        patch.await.map(|patch| self.events.mask(&patch)).map_err(|error| Outcome::refused(error.to_string()))
    }

    pub async fn diff(&self, round: Option<u32>) -> Result<(), Outcome> {
        let text = self.patch(round).await?;
        let event =
            if text.is_empty() { Event::output("No changes") } else { Event::Output { text, format: Format::Diff } };
        self.events.emit(event).await;
        Ok(())
    }

    pub async fn rewind(&self, round: u32, lead: &mut Agent) -> Result<(), Outcome> {
        let watch = self.last_watch()?;
        let changes = watch.with(move |watched| {
            let snapshots = watched.snapshots()?;
            require(snapshots, round)?;
            snapshots.take(Store::NOW)?;
            snapshots.changes(Store::NOW, round)
        });
        let changes = changes.await.map_err(|error| Outcome::refused(error.to_string()))?;
        if changes.is_empty() {
            self.events.emit(Event::output(format!("The files are already as they were at round {round}"))).await;
            return Ok(());
        }
        let verb = |kind| match kind {
            ChangeKind::Added => "restore",
            ChangeKind::Changed => "overwrite",
            ChangeKind::Deleted => "delete",
        };
        let plan = changes
            .iter()
            .map(|change| format!("{} {}", verb(change.kind), change.path))
            .collect::<Vec<_>>()
            .join("\n");
        let why = format!("it puts {} back to round {round}", text::count(changes.len(), "file"));
        let question = Question { subject: plan.clone(), why, ..Question::default() };
        let approval = self.permissions.asker.ask(question, Approver::PersonOrFlag, true).await;
        approval.map_err(|why| {
            Outcome::refused(format!("Nothing was rewound. {why}\n{}", text::head_and_tail(&plan, 2000)))
        })?;

        let author = self.author();
        let undo = watch.with(move |watched| {
            let snapshots = watched.snapshots()?;
            let undo = snapshots.store.newest().unwrap_or(0) + 1;
            snapshots.take(undo)?;
            let restored = snapshots.restore(undo, round);
            restored.map_err(|error| {
                io::Error::other(format!("the rewind stopped at {error}; /rewind {undo} undoes what it did"))
            })?;
            // What comes back is the worker's own earlier work, and mustn't pass for the user's.
            if let Some(Ok(protected)) = &mut watched.protected {
                protected.compare(if round == 0 { author } else { Author::Worker })?;
            }
            Ok(undo)
        });
        let undo = undo.await.map_err(Outcome::error)?;
        self.events.emit(Event::Rewound { round }).await;
        let done = format!("Rewound to round {round}. Commits stay as they are. To undo: /rewind {undo}");
        self.events.emit(Event::output(format!("{}\n{done}", text::head_and_tail(&plan, 4000)))).await;
        let paths: Vec<_> = changes.into_iter().map(|change| change.path).collect();
        lead.note(format!(
            "[The user rewound the files to round {round}. Commits stay. Read these again: {}]",
            text::list(&paths, 30)
        ))
        .await;
        Ok(())
    }
}
