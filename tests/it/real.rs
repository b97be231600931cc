//! Servers that we didn't write. `.ci/run` installs them under `$GOALGATE_TEST_TOOLS` and runs these tests.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use crate::support::*;

pub fn tools() -> PathBuf {
    std::env::var_os("GOALGATE_TEST_TOOLS").expect("run this through .ci/run").into()
}

/// A server on a free port of the loopback, ended with the test.
pub struct Outside {
    child: Child,
    pub url: String,
}

impl Outside {
    pub fn start(command: impl FnOnce(&str) -> Command, is_ready: impl Fn(&str) -> bool) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let child = command(&address.port().to_string()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let server = Self { child, url: format!("http://{address}") };
        let health = || -> std::io::Result<String> {
            let mut stream = TcpStream::connect(address)?;
            let mut answer = String::new();
            stream.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
            stream.read_to_string(&mut answer).map(|_| answer)
        };
        until(|| "the server to start".into(), || health().ok().filter(|answer| is_ready(answer)));
        server
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn llama(rig: &Rig, more: &[&str]) -> Outside {
    let command = |port: &str| {
        let mut command = rig.command(tools().join("llama/bin/llama-server").to_str().unwrap());
        command.arg("-m").arg(tools().join("smol.gguf")).args(["--host", "127.0.0.1", "--port", port]);
        command.args(["-c", "8192", "-np", "1", "-t", "2", "--temp", "0", "--jinja"]).args(more);
        command
    };
    Outside::start(command, |answer| answer.starts_with("HTTP/1.1 200"))
}

fn events(ran: &Ran) -> Vec<Value> {
    ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A 135M model can't meet a goal. It must stream, and the run must say truly that the goal is not met.
/// How long it rambles depends on the processor, so the goal has a time limit and no round is counted on.
#[test]
#[ignore = "needs llama.cpp"]
fn a_goal_on_llama_cpp_streams_and_ends_with_a_true_status() {
    let mut rig = Rig::new();
    let server = llama(&rig, &["--logit-bias", "2+6"]);
    rig.set("ANTHROPIC_BASE_URL", &server.url).set("ANTHROPIC_API_KEY", "");
    let ran = rig.run(&["--json", "/goal --rounds 1 --time 45s `test -s answer.txt` exits 0"]);
    let events = events(&ran);
    assert!(events.iter().filter(|event| event["type"] == "text_delta").count() > 1, "{ran:?}");
    assert!(events.iter().any(|event| event["type"] == "baseline" && event["exit_code"] == 1), "{ran:?}");
    let ending = (events.last().unwrap()["status"].as_str().unwrap(), ran.code);
    assert!([("limit", 4), ("error", 1), ("paused", 4), ("failed", 3)].contains(&ending), "{ending:?}");
}

#[test]
#[ignore = "needs llama.cpp"]
fn llama_cpp_streams_a_tool_call_in_every_wire_format() {
    let mut rig = Rig::new();
    let server = llama(
        &rig,
        &["--chat-template-file", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/fixtures/tool-calls.jinja")],
    );
    rig.set("ANTHROPIC_BASE_URL", &server.url)
        .set("OPENAI_BASE_URL", &format!("{}/v1", server.url))
        .set("MAX_TURNS", "2");
    for provider in ["anthropic", "openai", "openai-responses"] {
        let ran = rig.set("GOALGATE_PROVIDER", provider).run(&["--json", "Read the file README.md"]);
        let events = events(&ran);
        assert!(
            events.iter().any(|event| event["type"] == "tool_finished" && event["content"] == "1\tscratch\n"),
            "{ran:?}"
        );
        assert_eq!(
            events
                .iter()
                .filter(|event| event["type"] == "usage" && event["usage"]["output"].as_u64() > Some(0))
                .count(),
            2
        );
    }
}

#[test]
#[ignore = "needs the reference MCP servers"]
fn the_reference_mcp_servers_work_over_stdio_and_http() {
    let mut rig = Rig::new();
    let everything = tools().join("node/node_modules/.bin/mcp-server-everything");
    // It would listen on every interface; this holds it to the loopback.
    rig.put(
        "../loopback.cjs",
        "const { Server } = require('net'), { listen } = Server.prototype;
         Server.prototype.listen = function (port, ready) { return listen.call(this, port, '127.0.0.1', ready); };",
    );
    let over_http = |port: &str| {
        let mut command = rig.command("node");
        command.args(["--require", "../loopback.cjs"]).arg(&everything).arg("streamableHttp").env("PORT", port);
        command
    };
    let server = Outside::start(over_http, |answer| answer.starts_with("HTTP/1.1"));
    rig.user_settings(&json!({"mcpServers": {
        "local": {"command": everything},
        "remote": {"type": "http", "url": format!("{}/mcp", server.url)},
        "git": {"command": tools().join("python/bin/mcp-server-git")},
    }}));
    let calls = [
        ("local", "echo", json!({"message": "one"})),
        ("remote", "echo", json!({"message": "two"})),
        ("git", "git_status", json!({"repo_path": rig.work})),
    ];
    let steps = calls.into_iter().flat_map(|(server, tool, input)| {
        [call("connect_mcp", json!({"name": server})), call(&format!("mcp__{server}__{tool}"), input)]
    });
    assert_has(&rig.results_of(&["--yes"], steps).concat(), &["Echo: one", "Echo: two", "On branch main"]);
}
