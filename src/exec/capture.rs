//! A command's output in bounded memory: both ends are kept, and the whole goes to a capped file.

use std::{fs::File, io::Write, mem, path::PathBuf};

use anstream::adapter::StripStr;

use super::settle::Settled;
use crate::{config::Secrets, disk, text};

/// Characters in a whole result.
const RESULT_LIMIT: usize = 30_000;
/// What the lines above and below the output may take of that.
const FRAME_ROOM: usize = 1_000;
/// What the start takes of the rest. Compilers put the cause first, and test runners last.
const HEAD_ROOM: usize = 9_000;
const TAIL_BYTES: usize = 4 * RESULT_LIMIT;
const SPILL_LIMIT: usize = 16 << 20;

pub struct Capture {
    decoder: encoding_rs::Decoder,
    pub secrets: Secrets,
    /// Decoded, but perhaps the start of a key.
    pending: String,
    /// As it was printed.
    tail: String,
    settled: Settled,
    /// How much of the end is kept in memory, at the least.
    pub tail_bytes: usize,
    /// What the command planted, and was undone when it ended.
    pub undone: Vec<String>,
    /// Whether it left something running, which was ended with it.
    pub had_leftovers: bool,
    pub has_ended: bool,
    bytes: usize,
    spill: Spill,
}

enum Spill {
    Unwanted,
    NotYet(PathBuf),
    Open { path: PathBuf, file: File, room: usize, stripper: StripStr },
}

impl Capture {
    pub fn new(secrets: Secrets, spill: Option<PathBuf>) -> Self {
        let decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        let spill = spill.map_or(Spill::Unwanted, Spill::NotYet);
        Self {
            decoder,
            secrets,
            pending: String::new(),
            tail: String::new(),
            settled: Settled::new(TAIL_BYTES),
            had_leftovers: false,
            has_ended: false,
            tail_bytes: TAIL_BYTES,
            undone: Vec::new(),
            bytes: 0,
            spill,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.decode(bytes, false);
        let masked = self.secrets.take_masked(&mut self.pending);
        self.keep(&masked);
    }

    pub fn finish(&mut self) {
        self.decode(&[], true);
        let rest = mem::take(&mut self.pending);
        self.keep(&rest);
        self.has_ended = true;
    }

    fn decode(&mut self, bytes: &[u8], last: bool) {
        self.pending.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(bytes, &mut self.pending, last);
    }

    fn keep(&mut self, more: &str) {
        self.bytes += more.len();
        self.tail += more;
        self.settled.push(more);
        let mut unsaved = more;
        if let Spill::NotYet(path) = &self.spill
            && self.bytes > RESULT_LIMIT - FRAME_ROOM
        {
            let file = path.parent().map_or(Ok(()), disk::create_private_dir).and_then(|()| File::create(path));
            self.spill = file.map_or(Spill::Unwanted, |file| Spill::Open {
                path: path.clone(),
                file,
                room: SPILL_LIMIT,
                stripper: StripStr::new(),
            });
            unsaved = &self.tail;
        }
        if let Spill::Open { file, room: room @ 1.., stripper, .. } = &mut self.spill {
            let unsaved: String = stripper.strip_next(unsaved).collect();
            let part = &unsaved[..unsaved.floor_char_boundary(*room)];
            let whole = file.write_all(part.as_bytes()).is_ok() && part.len() == unsaved.len();
            *room = if whole { *room - part.len() } else { 0 };
        }
        if self.tail.len() > 2 * self.tail_bytes {
            self.tail.drain(..self.tail.floor_char_boundary(self.tail.len() - self.tail_bytes));
        }
    }

    /// How much has come so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// All that is kept in memory.
    pub fn kept(&self) -> &str {
        &self.tail
    }

    pub fn tail(&self, characters: usize) -> &str {
        text::tail(&self.tail, characters)
    }

    /// The end of it as a terminal would leave it, with its colours.
    pub fn settled_tail(&self, characters: usize) -> String {
        text::tail(&self.settled.ends().1, characters).to_owned()
    }

    /// For a model: as a terminal would leave it, but with no colours. A first line says if the middle is cut.
    pub fn report(&self) -> String {
        let (head, tail) = self.settled.ends();
        self.both_ends(&text::without_escapes(head), &text::without_escapes(&tail))
    }

    /// The same for people, if it has colours.
    pub fn coloured_report(&self) -> Option<String> {
        let (head, tail) = self.settled.ends();
        tail.contains('\x1b').then(|| self.both_ends(head, &tail))
    }

    fn both_ends(&self, head: &str, tail: &str) -> String {
        let room = RESULT_LIMIT - FRAME_ROOM;
        if head.is_empty() && text::head(tail, room) == tail {
            return tail.to_owned();
        }
        let place = match &self.spill {
            Spill::Open { path, room: 0, .. } => {
                format!("; the first {} MiB are in {}", SPILL_LIMIT >> 20, path.display())
            }
            Spill::Open { path, .. } => format!("; all of it is in {}", path.display()),
            Spill::Unwanted | Spill::NotYet(_) => String::new(),
        };
        let head = text::head(if head.is_empty() { tail } else { head }, HEAD_ROOM);
        let tail = text::tail(tail, room - HEAD_ROOM);
        format!("[The start and end of {} bytes of output{place} ]\n{head}\n[... cut ...]\n{tail}", self.bytes)
    }
}
