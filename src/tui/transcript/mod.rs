//! The conversation as the user sees it: a fold of events into cells.

mod card;
mod cell;
mod prose;
mod tool;
mod view;

use std::{mem, time::Instant};

use card::Card;
pub use cell::check_row;
use cell::{Cell, Content};
use goalgate::{
    goal::Diffstat,
    model::{Block, text_of},
    protocol::{Event, Format, Origin, Outcome, Round, Status, lead_in, subject_of},
    text,
};
use prose::Prose;
pub use prose::Voice;
use tool::{Fold, Tool, ToolState};
pub use view::Toward;
use view::{Position, View};

use super::render;

/// Past this much text the oldest quarter leaves the screen. The session log keeps it all.
const MOST_BYTES: usize = 24 << 20;
const CELL_BYTES: usize = 300;
/// Messages that have cells of their own, or are for the worker alone.
const NOT_SHOWN: [&str; 5] =
    [lead_in::STILL_ACTIVE, lead_in::RAN_A_COMMAND, lead_in::REWOUND, lead_in::REMINDER, lead_in::SURROUNDINGS];

#[derive(Default)]
pub struct Transcript {
    cells: Vec<Cell>,
    bytes: usize,
    /// The first cell of the reply that is streaming in.
    streaming_from: Option<usize>,
    /// The edition of the goal that was last shown.
    goal: (String, u32),
    /// For the ending that is about to come.
    diffstat: Option<Box<Diffstat>>,
    view: View,
}

/// Roughly the memory that it holds.
fn weight(content: &Content) -> usize {
    CELL_BYTES + content.texts().iter().map(|text| text.len()).sum::<usize>()
}

impl Transcript {
    /// One round in full, from its top, for its diff to be added to.
    pub fn of_round(round: Option<&Round>) -> Self {
        let view = View { held: Some(Position::default()), fold: Fold::Open, ..View::default() };
        let cells = Vec::from_iter(round.cloned().map(Content::Gate).map(Cell::new));
        Self { cells, view, ..Self::default() }
    }

    /// What the newest cell holds.
    fn newest(&self) -> Option<&Content> {
        self.cells.last().map(|cell| &cell.content)
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    pub fn apply(&mut self, event: &Event, now: Instant) {
        match event {
            Event::User { origin: Origin::User, text } => self.say(Voice::User, text),
            Event::User { origin: Origin::Goal, text } if text.starts_with(lead_in::RESUMED) => {
                self.say(Voice::User, "/goal resume");
            }
            Event::User { origin: Origin::Goal, .. } => {}
            Event::User { text, .. } if NOT_SHOWN.iter().any(|start| text.starts_with(start)) => {}
            Event::User { text, .. } => self.push(Content::Note(text::head_and_tail(text, 10_000).into_owned())),
            Event::TextDelta { text } => self.stream(Voice::Reply, text),
            Event::ThinkingDelta { text } => self.stream(Voice::Thinking, text),
            Event::Discarded => self.discard_stream(),
            Event::Assistant { content } => self.complete(content),
            Event::ShellStarted { id, command } => {
                let state = ToolState::Running { since: now, tail: String::new() };
                self.push(Content::Tool(Tool {
                    id: id.clone(),
                    name: "!".into(),
                    subject: command.clone(),
                    state,
                    spaced: true,
                    is_users: true,
                }));
            }
            Event::ToolStarted { id } => {
                self.update_tool(id, |state| *state = ToolState::Running { since: now, tail: String::new() });
            }
            Event::ToolProgress { id, tail: newest } => self.update_tool(id, |state| {
                if let ToolState::Running { tail, .. } = state {
                    tail.clone_from(newest);
                }
            }),
            Event::ToolFinished { id, output } => {
                self.bytes +=
                    output.content.len() + output.diff.as_ref().or(output.coloured.as_ref()).map_or(0, String::len);
                self.update_tool(id, |state| *state = ToolState::Done(output.clone()));
            }
            Event::GoalStatus(goal) if goal.edition() != self.goal => {
                let is_edit = mem::replace(&mut self.goal, goal.edition()).0 == goal.id;
                self.say(Voice::User, &if is_edit { goal.edit_line() } else { goal.command_line() });
                let baseline = self.card().filter(|_| is_edit).map_or(Vec::new(), |card| card.baseline.clone());
                self.push(Content::Card(Box::new(Card { goal: goal.clone(), baseline })));
            }
            Event::GoalStatus(goal) => self.card().into_iter().for_each(|card| card.goal = goal.clone()),
            Event::Baseline(check) => self.card().into_iter().for_each(|card| card.baseline.push(check.clone())),
            Event::Diffstat(stat) => self.diffstat = Some(stat.clone().into()),
            Event::Gate(round) => self.push(Content::Gate(round.clone())),
            Event::Compacted { how, .. } => self.push(Content::Note(format!("Context compacted: {how}"))),
            Event::Notice { text } => self.notice(text),
            Event::Output { text, format: Format::Plain } => self.say(Voice::Output, text),
            Event::Output { text, format: Format::Diff } => {
                for piece in render::split_diff(text, "") {
                    self.push(Content::Diff(piece));
                }
            }
            Event::Result(outcome) => self.end(outcome),
            _ => {}
        }
    }

    /// The newest goal's card, which follows its checks as they are adopted and run.
    fn card(&mut self) -> Option<&mut Card> {
        match self.cells.iter_mut().rev().find(|cell| matches!(cell.content, Content::Card(_)))?.edit() {
            Content::Card(card) => Some(card),
            _ => None,
        }
    }

    pub fn notice(&mut self, text: &str) {
        self.push(Content::Notice(text::head_and_tail(text, 4000).into_owned()));
    }

    fn end(&mut self, outcome: &Outcome) {
        let was_said = matches!(self.newest(), Some(Content::Gate(round)) if round.reason == outcome.reason);
        let reason = if was_said { String::new() } else { text::head_and_tail(&outcome.reason, 4000).into_owned() };
        let diffstat = self.diffstat.take().map(|stat| *stat);
        match outcome.status {
            _ if reason.is_empty() && outcome.notes.is_empty() => {}
            Status::Refused => self.notice(&reason),
            _ => self.push(Content::Ending(Outcome { reason, text: String::new(), ..outcome.clone() }, diffstat)),
        }
    }

    /// Keeps the streamed pieces if they are the whole reply, so that a view held inside them doesn't move.
    fn complete(&mut self, content: &[Block]) {
        let from = self.streaming_from.unwrap_or(self.cells.len());
        let mut shown = String::new();
        for cell in &mut self.cells[from..] {
            if let Content::Prose(piece) = cell.edit() {
                piece.is_live = false;
                if piece.voice == Voice::Reply {
                    shown += &piece.text;
                }
            }
        }
        let is_whole = self.streaming_from.is_some() && shown == text_of(content);
        if is_whole {
            self.streaming_from = None;
            self.bytes += shown.len();
        }
        self.discard_stream();
        for block in content.iter().filter(|block| !is_whole || block.as_call().is_some()) {
            self.add_block(block);
        }
    }

    fn add_block(&mut self, block: &Block) {
        match block {
            Block::Text { text, .. } => self.say(Voice::Reply, text),
            Block::Thinking { thinking, .. } if !thinking.trim().is_empty() => self.say(Voice::Thinking, thinking),
            Block::ToolUse(call) => self.push(Content::Tool(Tool {
                id: call.id.clone(),
                name: text::brief(&call.name, 80),
                subject: text::head_and_tail(&subject_of(call), 10_000).into_owned(),
                state: ToolState::Waiting,
                spaced: !matches!(self.newest(), Some(Content::Tool(_))),
                is_users: false,
            })),
            _ => {}
        }
    }

    fn update_tool(&mut self, id: &str, change: impl FnOnce(&mut ToolState)) {
        let is_it = |cell: &&mut Cell| match &cell.content {
            Content::Tool(tool) => tool.id == id && !matches!(tool.state, ToolState::Done(_)),
            _ => false,
        };
        if let Some(Content::Tool(tool)) = self.cells.iter_mut().rev().take(1000).find(is_it).map(Cell::edit) {
            change(&mut tool.state);
        }
    }

    /// Adds a cell. One that arrives mid-stream goes before the reply, which stays in one piece.
    fn push(&mut self, content: Content) {
        self.bytes += weight(&content);
        let at = self.streaming_from.unwrap_or(self.cells.len());
        self.cells.insert(at, Cell::new(content));
        if let Some(from) = &mut self.streaming_from {
            *from += 1;
            if let Some(held) = &mut self.view.held
                && held.cell >= at
            {
                held.cell += 1;
            }
        } else if self.bytes > MOST_BYTES {
            self.forget_oldest_quarter();
        }
    }

    fn forget_oldest_quarter(&mut self) {
        let gone = self.cells.drain(..self.cells.len() / 4).count();
        self.bytes = self.cells.iter().map(|cell| weight(&cell.content)).sum();
        if let Some(held) = &mut self.view.held {
            held.cell = held.cell.saturating_sub(gone);
        }
        self.view.found = None;
    }

    pub fn say(&mut self, voice: Voice, mut text: &str) {
        let mut piece = Prose::new(voice);
        while !text.is_empty() {
            let (next, later) = piece.append(text);
            text = later;
            if let Some(next) = next {
                self.push(Content::Prose(mem::replace(&mut piece, next)));
            }
        }
        piece.is_live = false;
        self.push(Content::Prose(piece));
    }

    fn stream(&mut self, voice: Voice, mut text: &str) {
        let from = *self.streaming_from.get_or_insert(self.cells.len());
        let goes_on =
            from < self.cells.len() && matches!(self.newest(), Some(Content::Prose(prose)) if prose.voice == voice);
        if !goes_on {
            self.cells.push(Cell::new(Content::Prose(Prose::new(voice))));
        }
        while !text.is_empty()
            && let Some(Content::Prose(piece)) = self.cells.last_mut().map(Cell::edit)
        {
            let (next, later) = piece.append(text);
            text = later;
            self.cells.extend(next.map(|next| Cell::new(Content::Prose(next))));
        }
    }

    fn discard_stream(&mut self) {
        if let Some(from) = self.streaming_from.take() {
            self.cells.truncate(from);
            self.view.held.take_if(|held| held.cell >= from);
        }
    }

    /// The source of the newest reply.
    pub fn last_reply(&self) -> Option<String> {
        let pieces = self.cells.iter().rev().filter_map(|cell| match &cell.content {
            Content::Prose(prose) if prose.voice == Voice::Reply => Some(prose),
            _ => None,
        });
        let count = pieces.clone().position(|piece| !piece.continues)? + 1;
        Some(pieces.take(count).collect::<Vec<_>>().into_iter().rev().map(|piece| piece.text.as_str()).collect())
    }

    /// All of it as Markdown.
    pub fn export(&self) -> String {
        let all: String = self.cells.iter().map(|cell| cell.content.as_markdown()).collect();
        text::printable(all.trim_start_matches('\n')).into_owned() + "\n"
    }
}
