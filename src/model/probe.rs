//! One small request, to see whether a model is there.

use std::time::Duration;

use serde_json::json;

use super::{ErrorKind, Message, Model, OutputRoom, Reply, Request, ToolSpec};

const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_REPLY: u32 = 4000;

/// Whether a model answers.
pub async fn probe(model: &dyn Model) -> Result<(), String> {
    ask(model, "Answer in one word: ready?", &[]).await.map(drop)
}

/// The same with a tool on offer, as a worker is asked. Returns whether the model called it.
pub async fn probe_with_tool(model: &dyn Model) -> Result<bool, String> {
    let tool = ToolSpec::new("ready", "Say that you are ready.", json!({"type": "object", "properties": {}}));
    let reply = ask(model, "Call the tool `ready`.", &[tool]).await?;
    Ok(reply.content.iter().any(|block| block.as_call().is_some()))
}

async fn ask(model: &dyn Model, question: &str, tools: &[ToolSpec]) -> Result<Reply, String> {
    let messages = [Message::user(question)];
    let mut room = OutputRoom::for_model(model.id());
    loop {
        let request = Request { tools, ..Request::new("Be brief.", &messages, room.tokens().min(LONGEST_REPLY)) };
        match tokio::time::timeout(PATIENCE, model.complete(&request, &())).await {
            Err(_) => return Err("no answer came in a minute".into()),
            Ok(Err(error)) if error.kind == ErrorKind::TooMuchRoom && room.shrink(&error) => {}
            Ok(answer) => return answer.map_err(|error| error.message),
        }
    }
}
