//! How long a reply may be. Thinking counts against it.

use super::{ModelError, catalog};

const FOR_A_KNOWN_MODEL: u32 = 64_000;
const FOR_ANY_OTHER: u32 = 16_000;
const LARGEST: u32 = 128_000;
const SMALLEST: u32 = 500;

/// The `max_tokens` to ask for. It doubles at each cut, and learns a ceiling from a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputRoom {
    tokens: u32,
    ceiling: u32,
}

impl OutputRoom {
    pub fn for_model(id: &str) -> Self {
        match catalog::lookup(id) {
            Some(known) => Self { tokens: known.output.min(FOR_A_KNOWN_MODEL), ceiling: known.output },
            None => Self { tokens: FOR_ANY_OTHER, ceiling: LARGEST },
        }
    }

    pub fn tokens(self) -> u32 {
        self.tokens
    }

    /// Returns whether there is more room now.
    pub fn grow(&mut self) -> bool {
        let before = self.tokens;
        self.tokens = self.ceiling.min(before * 2);
        self.tokens > before
    }

    /// Goes down to the cap that a refusal names, or else by half. Returns whether that is worth a try.
    pub fn shrink(&mut self, refusal: &ModelError) -> bool {
        let digits = refusal.message.replace(',', "");
        let numbers =
            digits.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).filter_map(|word| word.parse().ok());
        let cap =
            numbers.filter(|number| (2 * SMALLEST..self.tokens).contains(number)).max().unwrap_or(self.tokens / 2);
        if cap >= SMALLEST {
            *self = Self { tokens: cap, ceiling: cap };
        }
        cap >= SMALLEST
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ErrorKind;

    #[test]
    fn a_refusal_sets_a_ceiling_that_no_cut_passes() {
        for (said, cap) in [
            ("HTTP 400: max_tokens: 16000 > 8192, which is the maximum for m-20241022", 8192),
            ("max_tokens is too large: 16000. This model supports at most 4,096 completion tokens", 4096),
            ("HTTP 400: the valid range of max_tokens is [1, 2048]", 2048),
            ("max_tokens is at most 1024 for large-2411 (request 7f-15873c)", 1024),
            ("HTTP 400: bad max_tokens", 8000),
        ] {
            let mut room = OutputRoom::for_model("m");
            assert!(room.shrink(&ModelError::new(ErrorKind::TooMuchRoom, said)) && !room.grow());
            assert_eq!(room.tokens(), cap, "{said}");
        }
    }
}
