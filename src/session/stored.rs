//! A session's log, and the state that is rebuilt from it.

use std::collections::BTreeMap;

use super::Reopen;
use crate::{
    config::Settings,
    gate::{SavedGate, Work},
    goal::Spender,
    protocol::{Event, Todo},
    store::{Log, LogReader, SessionDir, StoreError},
    text,
};

pub struct Stored {
    pub dir: SessionDir,
    pub log: Log,
    pub restored: Restored,
    /// The end of the log, which holds the conversation since it was last compacted.
    pub recent: Vec<Event>,
}

/// What a session needs, beside its conversation, to go on.
#[derive(Default)]
pub struct Restored {
    pub gate: SavedGate,
    pub todos: Vec<Todo>,
    /// The jobs, teammates and workflows that were running when the process ended, and what each began with.
    pub cut_off: BTreeMap<String, String>,
    /// The edition of the last goal that the worker has replied under, and so was briefed on.
    pub briefed: Option<(String, u32)>,
}

impl Restored {
    fn apply(&mut self, event: &Event) {
        let SavedGate { goal, work } = &mut self.gate;
        match (event, goal.as_mut().filter(|goal| goal.phase.is_active())) {
            (Event::Todos { todos }, _) => self.todos.clone_from(todos),
            (Event::Helper { name, doing: Some(doing) }, _) => drop(self.cut_off.insert(name.clone(), doing.clone())),
            (Event::Helper { name, doing: None }, _) => drop(self.cut_off.remove(name)),
            (Event::GoalStatus(now), _) => {
                if goal.as_ref().is_none_or(|before| before.id != now.id) {
                    *work = Work::default();
                }
                *goal = Some(now.clone());
            }
            (Event::Usage { spender, usage, goal: Some(total), .. }, Some(goal)) => {
                goal.take_in(*spender, usage, *total);
                if *spender == Spender::Worker {
                    self.briefed = Some(goal.edition());
                }
            }
            (Event::Usage { spender: Spender::Worker, goal: None, .. }, _) => work.has_moved_on = true,
            (Event::CommandRan(run), _) => work.record_command(run.clone()),
            (Event::FileWritten { at_ms, worktree: None, .. }, _) => work.record_write(*at_ms),
            (Event::Denied { subject }, _) => work.record_denial(subject),
            (Event::Gate(round), _) => work.record_round(round.number),
            _ => {}
        }
    }
}

impl Stored {
    pub fn new(settings: &Settings) -> Self {
        let dir = SessionDir::new(&settings.dirs, &settings.folder);
        Self { log: Log::new(dir.clone(), &settings.folder), dir, restored: Restored::default(), recent: Vec::new() }
    }

    pub fn reopen(settings: &mut Settings, which: &Reopen, mut each: impl FnMut(&Event)) -> Result<Self, StoreError> {
        let dir = which.find(&settings.dirs, &settings.folder)?;
        if !dir.path.starts_with(settings.dirs.project(&settings.folder)) {
            return Err(StoreError::Elsewhere { folder: LogReader::open(&dir)?.folder().to_owned(), id: dir.id });
        }
        let mut restored = Restored::default();
        let (log, mut reader) = Log::reopen(dir.clone(), |event| {
            restored.apply(event);
            each(event);
        })?;
        let recent = reader.recent()?;
        if reader.damaged > 0 {
            let lines = text::count(reader.damaged, "line");
            settings.notices.push(format!("{lines} of {} couldn't be read.", dir.log().display()));
        }
        Ok(Self { dir, log, restored, recent })
    }
}
