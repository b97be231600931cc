//! A run's finished agent calls, so that a resume pays only for the rest. One process holds it.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::engine::AgentCall;
use crate::{disk, text};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    args: Value,
}

pub struct Journal {
    file: File,
    /// What the run was first started with.
    pub args: Value,
    finished: HashMap<String, Value>,
    /// How often each content has been asked for in this run.
    occurrences: HashMap<String, u32>,
}

impl Journal {
    pub fn create(path: &Path, args: Value) -> io::Result<Self> {
        path.parent().map_or(Ok(()), disk::create_private_dir)?;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        writeln!(file, "{}", json!(Header { version: VERSION, args }))?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::options().read(true).append(true).open(path)?;
        file.try_lock().map_err(|_| io::Error::other("it is running already"))?;
        let mut lines = BufReader::new(&file).split(b'\n');
        let header: Header = serde_json::from_slice(&lines.next().transpose()?.unwrap_or_default())?;
        if header.version > VERSION {
            return Err(io::Error::other("it was written by a newer goalgate"));
        }
        let finished = lines.map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok()).collect();
        // Ends a line that a crash left open.
        writeln!(file)?;
        Ok(Self { file, args: header.args, finished, occurrences: HashMap::new() })
    }

    /// The call's key, and its result if an earlier run has paid for it.
    pub fn look_up(&mut self, call: &AgentCall) -> (String, Option<Value>) {
        let mut content = json!([call.prompt, call.schema, call.tools]);
        // Version 1 keys are made with the fields in this order.
        content.sort_all_objects();
        let content = text::digest(content.to_string());
        let occurrence = self.occurrences.entry(content.clone()).or_default();
        *occurrence += 1;
        let key = format!("{}-{occurrence}", &content[..32]);
        let known = self.finished.remove(&key);
        (key, known)
    }

    pub fn record(&mut self, key: &str, result: &Value) -> io::Result<()> {
        self.file.write_all(format!("{}\n", json!([key, result])).as_bytes())
    }
}
