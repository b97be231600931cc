//! How much a model can be sent.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::model::Model;

/// Even in a larger window, since long prompts cost money.
const LARGEST_USED: u64 = 200_000;
const SMALLEST: u64 = 1000;
const SHORTEST_REPLY: u64 = 512;

/// A model's context window.
pub struct Window {
    tokens: AtomicU64,
    /// Whether the server has refused a request for its length, so that this is its limit and not the user's choice.
    is_enforced: AtomicBool,
    /// Whether it is only a guess, and the server hasn't been asked.
    is_guessed: AtomicBool,
}

impl Window {
    pub fn new(tokens: Option<u32>) -> Self {
        Self {
            tokens: tokens.map_or(LARGEST_USED, u64::from).into(),
            is_enforced: false.into(),
            is_guessed: tokens.is_none().into(),
        }
    }

    /// Asks once, if nothing else says. A local server can tell only when it has loaded the model.
    pub(super) async fn ask(&self, model: &dyn Model) {
        if self.is_guessed.load(Relaxed) {
            if let Some(tokens) = model.window().await {
                self.lower(tokens.into());
            }
            self.is_guessed.store(false, Relaxed);
        }
    }

    pub(super) fn lower(&self, tokens: u64) {
        self.tokens.fetch_min(tokens.max(SMALLEST), Relaxed);
    }

    /// Lowers it to what an overflow error names, or else to below the request that was refused.
    pub(super) fn learn(&self, named: Option<u32>, refused: u64) {
        self.lower(named.map_or(refused * 9 / 10, u64::from));
        self.is_enforced.store(true, Relaxed);
    }

    pub(super) fn usable(&self) -> u64 {
        self.tokens.load(Relaxed).min(LARGEST_USED)
    }

    /// Some servers, such as vLLM, refuse a request unless its prompt and its longest reply both fit.
    pub(super) fn fit_reply(&self, wanted: u32, prompt: u64) -> u32 {
        if !self.is_enforced.load(Relaxed) {
            return wanted;
        }
        // The prompt's size is only an estimate.
        let room = self.tokens.load(Relaxed).saturating_sub(prompt + prompt / 8).max(SHORTEST_REPLY);
        u32::try_from(room).map_or(wanted, |room| room.min(wanted))
    }
}
