//! Puts a streamed chat completion together.

use serde_json::{Map, Value};

use crate::model::{
    Block, ModelError, Observer, Progress, Replay, Reply, StopReason, ToolUse, Usage, Wire, http::EventStream, items,
};

#[derive(Default)]
struct Draft {
    /// What was sent as `reasoning_content`.
    reasoning_content: String,
    /// The same, from a server that calls it `reasoning`.
    reasoning: String,
    /// OpenRouter's signed form of it.
    reasoning_details: Vec<Value>,
    text: String,
    refusal: String,
    calls: Vec<CallDraft>,
    finish: Option<String>,
    usage: Usage,
    /// Whether the server has read the prompt, which it then counts even if the stream breaks off.
    has_begun: bool,
}

#[derive(Default)]
struct CallDraft {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    /// Gemini's signature, without which it refuses the next request.
    extra_content: Value,
}

pub async fn read(mut events: EventStream, model: &str, observer: &dyn Observer) -> Result<Reply, ModelError> {
    let mut draft = Draft::default();
    let stop = match draft.read(&mut events, observer).await {
        Ok(stop) => stop,
        Err(error) => return Err(ModelError { usage: draft.has_begun.then_some(draft.usage), ..error }),
    };
    events.finish().await;
    Ok(Reply { model: model.to_owned(), stop, usage: draft.usage, content: draft.into_blocks() })
}

/// A field's text. Servers send null and `""` alike for nothing.
fn piece(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

impl Draft {
    async fn read(&mut self, events: &mut EventStream, observer: &dyn Observer) -> Result<StopReason, ModelError> {
        while let Some(data) = events.next().await? {
            if data.trim() == "[DONE]" {
                self.finish.get_or_insert_with(|| "stop".into());
                break;
            }
            let chunk: Value = serde_json::from_str(&data).map_err(ModelError::malformed)?;
            if !chunk["error"].is_null() {
                return Err(ModelError::from_body(None, &data));
            }
            self.has_begun = true;
            self.apply(&chunk, observer).await;
        }
        self.stop_reason()
    }

    async fn apply(&mut self, chunk: &Value, observer: &dyn Observer) {
        let choice = &chunk["choices"][0];
        let delta = &choice["delta"];
        if let Some(thought) = piece(&delta["reasoning_content"]) {
            self.reasoning_content += thought;
            observer.notice(Progress::Thinking(thought.into())).await;
        } else if let Some(thought) = piece(&delta["reasoning"]) {
            self.reasoning += thought;
            observer.notice(Progress::Thinking(thought.into())).await;
        }
        // Mistral's reasoning models send a list of parts in place of a text.
        let parts = items(&delta["content"]).filter_map(|part| piece(&part["text"]));
        let text: String = piece(&delta["content"]).into_iter().chain(parts).collect();
        if !text.is_empty() {
            self.text += &text;
            observer.notice(Progress::Text(text)).await;
        }
        self.refusal += piece(&delta["refusal"]).unwrap_or_default();
        for part in items(&delta["reasoning_details"]).filter_map(Value::as_object) {
            self.add_detail(part);
        }
        for part in items(&delta["tool_calls"]) {
            self.add_to_call(part);
        }
        if let Some(reason) = piece(&choice["finish_reason"]) {
            self.finish = Some(reason.to_owned());
        }
        let counts = &chunk["usage"];
        if let Some(prompt) = counts["prompt_tokens"].as_u64() {
            // Gemini counts its thinking only in the total.
            let beyond_prompt = counts["total_tokens"].as_u64().unwrap_or(0).saturating_sub(prompt);
            let output = counts["completion_tokens"].as_u64().unwrap_or(0).max(beyond_prompt);
            // OpenRouter says what it billed, and with the user's own key what the provider did.
            let upstream =
                counts["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| counts["is_byok"] == true);
            let billed =
                counts["cost"].as_f64().map(|dollars| ((dollars + upstream.unwrap_or(0.0)) * 1e6).round() as u64);
            self.usage = Usage {
                billed_microdollars: billed,
                ..Usage::from_totals(prompt, &counts["prompt_tokens_details"], output)
            };
        }
    }

    /// Text arrives in pieces, with its signature last. An encrypted detail arrives whole.
    fn add_detail(&mut self, part: &Map<String, Value>) {
        let continues = |last: &&mut Value| {
            !part.contains_key("data") && ["type", "index"].into_iter().all(|key| last.get(key) == part.get(key))
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            return self.reasoning_details.push(part.clone().into());
        };
        for (key, value) in part {
            match (&mut last[key], piece(value)) {
                (Value::String(text), Some(more)) if key == "text" || key == "summary" => *text += more,
                (field, Some(_)) => *field = value.clone(),
                (_, None) => {}
            }
        }
    }

    /// Gemini gives every call the same index, or none, so a new id starts a new call too.
    fn add_to_call(&mut self, part: &Value) {
        let index = part["index"].as_u64();
        let id = piece(&part["id"]);
        let name = piece(&part["function"]["name"]);
        let is_same_call = |call: &CallDraft| match (id, index) {
            (Some(id), _) if !call.id.is_empty() && name.is_some() => call.id == id && call.index == index,
            (_, Some(_)) => call.index == index,
            (_, None) => name.is_none(),
        };
        let at = self.calls.iter().rposition(is_same_call).unwrap_or_else(|| {
            self.calls.push(CallDraft { index, ..CallDraft::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if let Some(id) = id {
            id.clone_into(&mut call.id);
        }
        if let Some(name) = name {
            name.clone_into(&mut call.name);
        }
        if !part["extra_content"].is_null() {
            call.extra_content = part["extra_content"].clone();
        }
        match &part["function"]["arguments"] {
            whole @ Value::Object(_) => call.arguments = whole.to_string(),
            more => call.arguments += piece(more).unwrap_or_default(),
        }
    }

    fn stop_reason(&self) -> Result<StopReason, ModelError> {
        Ok(match self.finish.as_deref() {
            None | Some("error" | "aborted" | "insufficient_system_resource") => return Err(ModelError::cut_short()),
            Some("length") => StopReason::MaxTokens,
            Some("content_filter") => StopReason::Refused("content filter".into()),
            Some(reason) if reason.contains("MALFORMED_FUNCTION_CALL") => StopReason::Invalid,
            Some(_) if !self.refusal.is_empty() => StopReason::Refused(self.refusal.clone()),
            Some(_) => StopReason::Finished,
        })
    }

    fn into_blocks(mut self) -> Vec<Block> {
        let mut replayed = Map::new();
        if !self.reasoning_details.is_empty() {
            replayed.insert("reasoning_details".into(), self.reasoning_details.into());
        } else if !self.reasoning.is_empty() {
            replayed.insert("reasoning".into(), self.reasoning.as_str().into());
        }
        let mut blocks = Vec::new();
        let thinking = self.reasoning_content + &self.reasoning;
        if !replayed.is_empty() || !thinking.is_empty() {
            blocks.push(Block::Thinking { thinking, replay: Replay::new(Wire::ChatCompletions, replayed) });
        }
        if !self.text.is_empty() {
            blocks.push(Block::text(self.text));
        }
        self.calls.sort_by_key(|call| call.index);
        blocks.extend(self.calls.into_iter().map(|call| Block::ToolUse(call.finish())));
        blocks
    }
}

impl CallDraft {
    fn finish(self) -> ToolUse {
        let id = if self.id.is_empty() { format!("call_{:016x}", fastrand::u64(..)) } else { self.id };
        let mut call = ToolUse::new(id, self.name, ToolUse::parse_input(&self.arguments));
        if !self.extra_content.is_null() {
            call.replay = Replay::new(Wire::ChatCompletions, self.extra_content);
        }
        call
    }
}
