//! Pictures stay in the history, so too many of them, or one that the server refuses, would fail every later request.

use super::{Agent, history::forget_thinking};
use crate::{model::Block, protocol::Event};

/// Below every provider's limits for one request.
const MOST_IMAGES: usize = 20;
const MOST_BYTES: usize = 18 << 20;

impl Agent {
    pub(super) fn drop_surplus_images(&mut self) {
        if self.history.images() > MOST_IMAGES || self.history.image_bytes() > MOST_BYTES {
            self.drop_images(
                (self.history.images() / 2).min(MOST_IMAGES / 2),
                "newer ones need the room; read it again if you need it",
            );
        }
    }

    /// Puts a note in the place of each picture but the newest `kept`.
    pub(super) fn drop_images(&mut self, kept: usize, why: &str) {
        let mut messages = self.history.messages().to_vec();
        forget_thinking(&mut messages);
        let newest_first = messages.iter_mut().flat_map(|message| &mut message.content).rev();
        for image in newest_first.filter(|block| block.is_image()).skip(kept) {
            *image = Block::text(format!("[A picture is left out here: {why}]"));
        }
        let requests = self.history.requests().to_vec();
        self.record(Event::Compacted { messages, requests, how: "pictures left out".into() });
    }
}
