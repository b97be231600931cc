//! A scripted Messages or Responses server on loopback. Like the real services, it refuses a conversation that is out of order.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::responses;

#[derive(Clone, Default)]
pub struct Reply {
    pub blocks: Vec<Value>,
    pub stop: Option<&'static str>,
    /// Leads with a thinking block that is signed for the request.
    pub thinks: bool,
    pub wait: Duration,
    pub input_tokens: Option<u64>,
    /// The connection is dropped after this many events.
    pub cut_after: Option<usize>,
    /// A status, headers and body, in place of a stream.
    pub raw: Option<(u16, String, String)>,
    /// Works the reply out from the request.
    pub computed: Option<Arc<Script>>,
}

pub type Script = dyn Fn(&Value) -> Reply + Send + Sync;

pub fn say(text: &str) -> Reply {
    Reply { blocks: vec![json!({"type": "text", "text": text})], ..Reply::default() }
}

pub fn call(tool: &str, input: Value) -> Reply {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    let id = format!("toolu_{}", LAST_ID.fetch_add(1, Relaxed));
    Reply { blocks: vec![json!({"type": "tool_use", "id": id, "name": tool, "input": input})], ..Reply::default() }
}

pub fn bash(command: &str) -> Reply {
    call("bash", json!({"command": command}))
}

pub fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({"path": path, "content": content}))
}

pub fn verdict(ok: bool, reason: &str) -> Reply {
    say(&json!({"ok": ok, "reason": reason}).to_string())
}

pub fn raw(status: u16, headers: &str, body: &str) -> Reply {
    Reply { raw: Some((status, headers.into(), body.into())), ..Reply::default() }
}

pub fn failure(status: u16, message: &str) -> Reply {
    raw(
        status,
        "retry-after-ms: 1\r\n",
        &json!({"type": "error", "error": {"type": "error", "message": message}}).to_string(),
    )
}

pub fn computed(script: impl Fn(&Value) -> Reply + Send + Sync + 'static) -> Reply {
    Reply { computed: Some(Arc::new(script)), ..Reply::default() }
}

impl Reply {
    pub fn and(mut self, other: Self) -> Self {
        self.blocks.extend(other.blocks);
        self
    }

    pub fn thinking(self) -> Self {
        Self { thinks: true, ..self }
    }

    pub fn stopping(self, stop: &'static str) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// For a call that must still be in flight when the test acts.
    pub fn stalled(self) -> Self {
        Self { wait: Duration::from_secs(60), ..self }
    }
}

/// Plays replies in order, and then `afterwards` for ever.
pub fn queue(replies: impl IntoIterator<Item = Reply>, afterwards: Reply) -> Reply {
    let replies = Mutex::new(replies.into_iter().collect::<Vec<_>>().into_iter());
    computed(move |_| replies.lock().next().unwrap_or_else(|| afterwards.clone()))
}

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub body: Value,
    pub headers: HashMap<String, String>,
    pub bytes: usize,
    pub received: Instant,
}

impl Request {
    pub fn mentions(&self, text: &str) -> bool {
        self.body.to_string().contains(json!(text).to_string().trim_matches('"'))
    }

    pub fn results(&self) -> Vec<String> {
        blocks(&self.body)
            .filter(|block| block["type"] == "tool_result")
            .map(|block| block["content"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn last_text(&self) -> String {
        blocks(&self.body)
            .filter_map(|block| block["text"].as_str())
            .filter(|text| !text.starts_with("[Surroundings]"))
            .last()
            .unwrap()
            .to_owned()
    }

    /// What the harness told the evaluator.
    pub fn facts(&self) -> Value {
        serde_json::from_str::<Value>(&self.last_text()).unwrap()["facts"].take()
    }

    pub fn tools(&self) -> Vec<&str> {
        items(&self.body["tools"]).iter().filter_map(|tool| tool["name"].as_str()).collect()
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn blocks(request: &Value) -> impl Iterator<Item = &Value> {
    items(&request["messages"]).iter().flat_map(|message| items(&message["content"]))
}

#[derive(Default)]
pub struct Record {
    pub requests: Vec<Request>,
    pub refusals: Vec<&'static str>,
    /// Set for a long run, which couldn't keep every request.
    pub forgets: bool,
    /// Set for another agent, whose requests aren't ours to judge.
    pub takes_anything: bool,
    /// What a GET of each path is answered with.
    pub pages: HashMap<String, Reply>,
}

pub struct Server {
    pub url: String,
    pub record: Arc<Mutex<Record>>,
}

impl Server {
    pub fn start(script: Reply) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), record: Arc::default() };
        let record = server.record.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let script = script.clone();
                let record = record.clone();
                std::thread::spawn(move || serve(stream, &script, &record));
            }
        });
        server
    }

    pub fn page(&self, path: &str, page: Reply) -> &Self {
        self.record.lock().pages.insert(path.into(), page);
        self
    }

    pub fn requests_to(&self, model: &str) -> Vec<Request> {
        self.record.lock().requests.iter().filter(|request| request.body["model"] == model).cloned().collect()
    }
}

fn serve(mut stream: TcpStream, script: &Reply, record: &Mutex<Record>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(path) = head.next().and_then(|line| Some(line.split([' ', '?']).nth(1)?.to_owned())) else {
            return Ok(());
        };
        let headers: HashMap<_, _> = head
            .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned())))
            .collect();
        let Some(bytes) = headers.get("content-length").and_then(|length| length.parse().ok()) else {
            let (status, headers, text) = record.lock().pages.get(&path).and_then(|page| page.raw.clone()).unwrap_or((
                404,
                String::new(),
                String::new(),
            ));
            stream.write_all(
                format!("HTTP/1.1 {status} Scripted\r\n{headers}content-length: {}\r\n\r\n{text}", text.len())
                    .as_bytes(),
            )?;
            continue;
        };
        let mut body = vec![0; bytes];
        reader.read_exact(&mut body)?;
        let (received, body): (_, Value) = (Instant::now(), serde_json::from_slice(&body)?);
        let refusal = match path.rsplit('/').next() {
            _ if record.lock().takes_anything => None,
            Some("messages") => refusal(&body),
            Some("responses") => responses::refusal(&body),
            _ => None,
        };
        let events = if path.ends_with("responses") { responses::events } else { events };
        record.lock().refusals.extend(refusal);
        if !record.lock().forgets {
            record.lock().requests.push(Request { path, body: body.clone(), headers, bytes, received });
        }
        let mut reply = refusal.map_or_else(|| script.clone(), |why| failure(400, why));
        while let Some(next) = reply.computed.take() {
            reply = next(&body);
        }
        std::thread::sleep(reply.wait);
        let (status, headers, text) = reply
            .raw
            .clone()
            .unwrap_or_else(|| (200, "content-type: text/event-stream\r\n".into(), events(&body, &reply)));
        let promised = text.len() + usize::from(reply.cut_after.is_some());
        stream.write_all(
            format!("HTTP/1.1 {status} Scripted\r\n{headers}content-length: {promised}\r\n\r\n{text}").as_bytes(),
        )?;
        if reply.cut_after.is_some() {
            return Ok(());
        }
    }
}

fn events(request: &Value, reply: &Reply) -> String {
    let signature = reply.thinks.then(|| signatures(request).pop().unwrap());
    let thinking = signature.map(|signature| json!({"type": "thinking", "thinking": "", "signature": signature}));
    let usage = json!({"input_tokens": reply.input_tokens.unwrap_or(100), "output_tokens": 0});
    let id = format!("msg_{}", items(&request["messages"]).len());
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": request["model"], "content": [], "usage": usage});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, block) in thinking.iter().chain(&reply.blocks).enumerate() {
        let mut start = block.clone();
        let (kind, field, whole) = match block["type"].as_str() {
            Some("text") => {
                ("text_delta", "text", std::mem::replace(&mut start["text"], json!("")).as_str().unwrap().to_owned())
            }
            Some("tool_use") => {
                ("input_json_delta", "partial_json", std::mem::replace(&mut start["input"], json!({})).to_string())
            }
            _ => ("", "", String::new()),
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for piece in whole.chars().collect::<Vec<_>>().chunks(40) {
            let delta = json!({"type": kind, field: String::from_iter(piece)});
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let has_call = reply.blocks.iter().any(|block| block["type"] == "tool_use");
    let stop = reply.stop.unwrap_or(if has_call { "tool_use" } else { "end_turn" });
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}}));
    events.push(json!({"type": "message_stop"}));
    events
        .iter()
        .take(reply.cut_after.unwrap_or(usize::MAX))
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .collect()
}

/// A block as the cache and the signatures see it.
pub fn unmarked(block: &Value) -> String {
    let mut block = block.clone();
    block.as_object_mut().unwrap().remove("cache_control");
    block.to_string()
}

/// For each message, and for the reply to come, a digest of all that stands before it.
fn signatures(request: &Value) -> Vec<String> {
    let mut hasher = DefaultHasher::new();
    let parts = [&request["tools"], &request["system"]]
        .into_iter()
        .chain(items(&request["messages"]).iter().map(|message| &message["content"]));
    let digests = parts.map(|part| {
        for block in items(part).iter().filter(|block| block["type"] != "thinking") {
            unmarked(block).hash(&mut hasher);
        }
        hasher.finish().to_string()
    });
    digests.skip(1).collect()
}

fn refusal(request: &Value) -> Option<&'static str> {
    let messages = items(&request["messages"]);
    let signed = std::cell::LazyCell::new(|| signatures(request));
    let mut calls = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let content = items(&message["content"]);
        if message["role"] != ["user", "assistant"][at % 2] {
            return Some("roles must take turns");
        }
        if content.is_empty()
            || content.iter().any(|block| block["text"].as_str().is_some_and(|text| text.trim().is_empty()))
        {
            return Some("a message or text is empty");
        }
        let results = content.iter().filter(|block| block["type"] == "tool_result");
        if !results.map(|block| &block["tool_use_id"]).eq(calls.iter().copied())
            || content.iter().take(calls.len()).any(|block| block["type"] != "tool_result")
        {
            return Some("each call needs one result, at the start of the next message");
        }
        if content.iter().any(|block| block["type"] == "thinking" && block["signature"] != signed[at]) {
            return Some("a thinking block is bound to a different conversation");
        }
        calls = content.iter().filter(|block| block["type"] == "tool_use").map(|block| &block["id"]).collect();
    }
    let marks =
        blocks(request).chain(items(&request["system"])).filter(|block| block.get("cache_control").is_some()).count();
    (messages.len().is_multiple_of(2) || marks > 4)
        .then_some("it must end with a user message, and have four breakpoints at most")
}

/// The distinct ids with this prefix in a request's messages, in the order that they first appear.
pub fn ids(request: &Value, prefix: &str) -> Vec<String> {
    let pattern = regex_lite::Regex::new(&format!("{prefix}[0-9a-f]{{8,16}}")).unwrap();
    let mut found = Vec::new();
    for id in pattern.find_iter(&request["messages"].to_string()).map(|id| id.as_str().to_owned()) {
        if !found.contains(&id) {
            found.push(id);
        }
    }
    found
}

/// `lead`, a teammate's name, `judge`, or `agent` for any other.
pub fn speaker(request: &Value) -> String {
    let system = request["system"][0]["text"].as_str().unwrap();
    match system.split_once(", a teammate") {
        _ if request["model"] == "judge" => "judge",
        Some((before, _)) => before.rsplit(' ').next().unwrap(),
        None if items(&request["tools"])
            .iter()
            .any(|tool| tool["description"].to_string().contains("spawn_teammate")) =>
        {
            "lead"
        }
        None => "agent",
    }
    .to_owned()
}

/// The text of the request's last message, results included.
pub fn news(request: &Value) -> String {
    items(&items(&request["messages"]).last().unwrap()["content"])
        .iter()
        .filter_map(|block| block["text"].as_str().or(block["content"].as_str()))
        .filter(|text| !text.starts_with("[Surroundings]"))
        .collect::<Vec<_>>()
        .join("\n")
}
