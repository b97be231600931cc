//! A command's output in bounded memory: the tail is kept, and the start goes to a capped file.

use std::{fs::File, io::Write, mem, path::PathBuf};

use crate::{config::Secrets, disk, text};

/// Characters in a whole result.
const RESULT_LIMIT: usize = 30_000;
/// What the lines above and below the output may take of that.
const FRAME_ROOM: usize = 1_000;
const TAIL_BYTES: usize = 4 * RESULT_LIMIT;
const SPILL_LIMIT: usize = 16 << 20;

pub struct Capture {
    decoder: encoding_rs::Decoder,
    pub secrets: Secrets,
    /// Decoded, but perhaps the start of a key.
    pending: String,
    tail: String,
    /// How much of the end is kept in memory, at the least.
    pub tail_bytes: usize,
    /// What the command planted, and was undone when it ended.
    pub undone: Vec<String>,
    bytes: usize,
    spill: Spill,
}

enum Spill {
    Unwanted,
    NotYet(PathBuf),
    Open { path: PathBuf, file: File, room: usize },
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
    }

    fn decode(&mut self, bytes: &[u8], last: bool) {
        self.pending.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(bytes, &mut self.pending, last);
    }

    fn keep(&mut self, more: &str) {
        self.bytes += more.len();
        self.tail += more;
        let mut unsaved = more;
        if let Spill::NotYet(path) = &self.spill
            && self.is_cut()
        {
            let file = path.parent().map_or(Ok(()), disk::create_private_dir).and_then(|()| File::create(path));
            self.spill =
                file.map_or(Spill::Unwanted, |file| Spill::Open { path: path.clone(), file, room: SPILL_LIMIT });
            unsaved = &self.tail;
        }
        if let Spill::Open { file, room, .. } = &mut self.spill {
            let part = &unsaved[..unsaved.floor_char_boundary(*room)];
            let whole = file.write_all(part.as_bytes()).is_ok() && part.len() == unsaved.len();
            *room = if whole { *room - part.len() } else { 0 };
        }
        if self.tail.len() > 2 * self.tail_bytes {
            self.tail.drain(..self.tail.floor_char_boundary(self.tail.len() - self.tail_bytes));
        }
    }

    fn is_cut(&self) -> bool {
        self.tail(RESULT_LIMIT - FRAME_ROOM).len() < self.bytes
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

    /// The tail for a model, led by a line that says what was cut and where it is.
    pub fn report(&self) -> String {
        let tail = self.tail(RESULT_LIMIT - FRAME_ROOM);
        let place = match &self.spill {
            _ if !self.is_cut() => return tail.to_owned(),
            Spill::Open { path, room: 0, .. } => format!("; the start is in {}", path.display()),
            Spill::Open { path, .. } => format!("; all of it is in {}", path.display()),
            Spill::Unwanted | Spill::NotYet(_) => String::new(),
        };
        format!("[The end of {} bytes of output{place} ]\n{tail}", self.bytes)
    }
}
