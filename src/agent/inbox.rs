//! All that can wake an agent: typed text, job results, mail and schedules. Nothing polls.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use tokio::sync::watch;

use crate::{protocol::Origin, text};

const FIRST_CHECK_IN: Duration = Duration::from_secs(600);

#[derive(Default)]
struct State {
    mail: VecDeque<(Origin, String)>,
    /// What the agent is waiting for, by a number of our own.
    pending: BTreeMap<u64, String>,
    next_number: u64,
    /// Wake-ups since anything expected last ended.
    check_ins: u32,
}

impl State {
    fn has_news(&self) -> bool {
        self.mail.iter().any(|(origin, _)| *origin != Origin::Note)
    }
}

#[derive(Clone, Default)]
pub struct Inbox(watch::Sender<State>);

impl Inbox {
    pub fn post(&self, origin: Origin, text: impl Into<String>) {
        self.0.send_modify(|state| state.mail.push_back((origin, text.into())));
    }

    /// Post this before dropping the work's [`PendingWork`], so that the agent never sees neither.
    pub fn post_result(&self, result: &str) {
        self.post(Origin::Background, format!("[Background task completed]\n{result}"));
    }

    pub fn peek(&self) -> Option<(Origin, String)> {
        self.0.borrow().mail.front().cloned()
    }

    pub fn take(&self) -> Option<(Origin, String)> {
        self.take_if(|_| true)
    }

    /// The oldest message from a wanted origin.
    pub fn take_if(&self, wanted: impl Fn(Origin) -> bool) -> Option<(Origin, String)> {
        let mut taken = None;
        self.0.send_if_modified(|state| {
            taken = state.mail.iter().position(|(origin, _)| wanted(*origin)).and_then(|at| state.mail.remove(at));
            false
        });
        taken
    }

    /// Marks background work as running, until the guard is dropped.
    pub fn begin_work(&self, what: impl Into<String>) -> PendingWork {
        let mut number = 0;
        self.0.send_modify(|state| {
            state.next_number += 1;
            number = state.next_number;
            state.pending.insert(number, what.into());
        });
        PendingWork { inbox: self.clone(), number }
    }

    pub fn has_news(&self) -> bool {
        self.0.borrow().has_news()
    }

    pub fn is_outstanding(&self) -> bool {
        let state = self.0.borrow();
        state.has_news() || !state.pending.is_empty()
    }

    /// Sleeps until there is mail from a wanted origin, and says which.
    pub async fn wait_for(&self, wanted: impl Fn(Origin) -> bool) -> Origin {
        let first = |state: &State| state.mail.iter().map(|(origin, _)| *origin).find(|origin| wanted(*origin));
        let mut changes = self.0.subscribe();
        let found = changes.wait_for(|state| first(state).is_some()).await.ok().and_then(|state| first(&state));
        found.unwrap_or(Origin::Note)
    }

    /// Sleeps until there is news or nothing left to wait for. A wait that drags on becomes news itself.
    pub async fn wait(&self) {
        let patience = FIRST_CHECK_IN * 2u32.pow(self.0.borrow().check_ins.min(10));
        let mut changes = self.0.subscribe();
        let settled = changes.wait_for(|state| state.has_news() || state.pending.is_empty());
        let drags_on = tokio::time::timeout(patience, settled).await.is_err();
        if drags_on {
            self.0.send_modify(|state| {
                let waiting: Vec<_> = state.pending.values().map(String::as_str).collect();
                let waited = text::duration(patience);
                let text = format!(
                    "[Still running after another {waited}]\n{}\nLook into it, or end your turn to wait on.",
                    waiting.join("\n")
                );
                state.mail.push_back((Origin::Background, text));
                state.check_ins += 1;
            });
        }
    }
}

/// Background work that an agent is waiting for.
pub struct PendingWork {
    inbox: Inbox,
    number: u64,
}

impl Drop for PendingWork {
    fn drop(&mut self) {
        self.inbox.0.send_modify(|state| {
            state.pending.remove(&self.number);
            state.check_ins = 0;
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_checks_in_at_doubling_intervals() {
        let inbox = Inbox::default();
        let start = tokio::time::Instant::now();
        let job = inbox.begin_work("job_1: make");
        for minutes in [10, 30, 70] {
            inbox.wait().await;
            assert_eq!(start.elapsed().as_secs() / 60, minutes);
            assert!(inbox.take().unwrap().1.contains("job_1: make"));
        }
        inbox.post_result("done");
        drop(job);
        assert_eq!(inbox.take(), Some((Origin::Background, "[Background task completed]\ndone".into())));
        assert!(!inbox.is_outstanding());
    }
}
