//! Puts a streamed response together. Deltas are only progress: each item counts as it is when it is done.

use serde_json::Value;

use crate::model::{
    Block, ModelError, Observer, Progress, Replay, Reply, StopReason, ToolUse, Usage, Wire, http::EventStream, items,
};

pub async fn read(mut events: EventStream, model: &str, observer: &dyn Observer) -> Result<Reply, ModelError> {
    let mut has_begun = false;
    let (response, output) = match read_items(&mut events, &mut has_begun, observer).await {
        Ok(ended) => ended,
        Err(error) => return Err(ModelError { usage: has_begun.then(Usage::default), ..error }),
    };
    events.finish().await;
    let stop = stop_reason(&response, &output)?;
    let content = output.into_iter().map(block).collect::<Result<_, _>>()?;
    Ok(Reply { model: model.to_owned(), content, stop, usage: usage(&response) })
}

/// The response as its last event gives it, and its items in order.
async fn read_items(
    events: &mut EventStream,
    has_begun: &mut bool,
    observer: &dyn Observer,
) -> Result<(Value, Vec<Value>), ModelError> {
    let mut done = Vec::new();
    loop {
        let data = events.next().await?.filter(|data| data != "[DONE]").ok_or_else(ModelError::cut_short)?;
        let mut event: Value = serde_json::from_str(&data).map_err(ModelError::malformed)?;
        let delta = event["delta"].as_str().unwrap_or_default().to_owned();
        *has_begun |= !delta.is_empty();
        match event["type"].as_str().unwrap_or("error") {
            "response.output_text.delta" => observer.notice(Progress::Text(delta)).await,
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                observer.notice(Progress::Thinking(delta)).await;
            }
            "response.reasoning_summary_part.done" => observer.notice(Progress::Thinking("\n\n".into())).await,
            "response.output_item.done" => done.push((event["output_index"].as_u64(), event["item"].take())),
            "response.completed" | "response.incomplete" => {
                done.sort_by_key(|(index, _)| *index);
                let mut output: Vec<_> = done.into_iter().map(|(_, item)| item).collect();
                if output.is_empty() {
                    output.extend(items(&event["response"]["output"]).cloned());
                }
                return Ok((event["response"].take(), output));
            }
            "response.failed" | "error" => return Err(ModelError::from_body(None, &data)),
            _ => {}
        }
    }
}

fn stop_reason(response: &Value, output: &[Value]) -> Result<StopReason, ModelError> {
    let refusal = output.iter().flat_map(|item| items(&item["content"])).find_map(|part| part["refusal"].as_str());
    Ok(match (response["incomplete_details"]["reason"].as_str(), refusal) {
        (Some("max_output_tokens"), _) => StopReason::MaxTokens,
        (Some("content_filter"), _) => StopReason::Refused("content filter".into()),
        (Some(_), _) => return Err(ModelError { usage: Some(usage(response)), ..ModelError::cut_short() }),
        (None, Some(why)) => StopReason::Refused(why.into()),
        (None, None) if response["status"] == "incomplete" => StopReason::MaxTokens,
        (None, None) => StopReason::Finished,
    })
}

fn usage(response: &Value) -> Usage {
    let counts = &response["usage"];
    let [input, output] = ["input_tokens", "output_tokens"].map(|name| counts[name].as_u64().unwrap_or(0));
    let usage = Usage::from_totals(input, &counts["input_tokens_details"], output);
    let is_long = response["prompt_cache_options"]["ttl"] == "12h";
    Usage { long_cache_write: if is_long { usage.cache_write } else { 0 }, ..usage }
}

/// What a block doesn't hold of its item, such as `phase`, is kept to be sent back.
fn block(item: Value) -> Result<Block, ModelError> {
    let texts = |list: &str| items(&item[list]).filter_map(|part| part["text"].as_str());
    let rest_but = |held: &[&str]| {
        let mut fields = item.as_object().cloned().unwrap_or_default();
        fields.retain(|name, _| !held.contains(&name.as_str()));
        Replay::new(Wire::Responses, fields)
    };
    Ok(match item["type"].as_str().ok_or_else(|| ModelError::malformed("an item without a type"))? {
        "message" => Block::Text { text: texts("content").collect(), replay: rest_but(&["type", "role", "content"]) },
        "reasoning" => {
            let thinking = texts("summary").chain(texts("content")).collect::<Vec<_>>().join("\n\n");
            Block::Thinking { thinking, replay: rest_but(&[]) }
        }
        "function_call" => {
            let named = item["call_id"].as_str().zip(item["name"].as_str());
            let (id, name) = named.ok_or_else(|| ModelError::malformed("a tool call without an id or a name"))?;
            let input = match &item["arguments"] {
                whole @ Value::Object(_) => whole.clone(),
                json => ToolUse::parse_input(json.as_str().unwrap_or_default()),
            };
            Block::ToolUse(ToolUse {
                replay: rest_but(&["type", "call_id", "name", "arguments"]),
                ..ToolUse::new(id, name, input)
            })
        }
        _ => Block::Unknown(rest_but(&[])),
    })
}
