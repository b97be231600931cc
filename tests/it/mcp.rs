//! An MCP server that can't be trusted.

use crate::support::*;

fn with_server(extra_tool: &str) -> Rig {
    let rig = Rig::new();
    rig.put("server.sh", include_str!("fixtures/mcp-server.sh"));
    let server = json!({"command": "${SHELL_TO_USE:-sh}", "args": ["server.sh", extra_tool], "timeout": 1500});
    rig.put(".mcp.json", format!("\u{feff}{:#}", json!({"mcpServers": {"docs": server}})).replace('\n', "\r\n"));
    rig
}

fn connect() -> Reply {
    call("connect_mcp", json!({"name": "docs"})).thinking()
}

fn remote(tool: &str) -> Reply {
    call(&format!("mcp__docs__{tool}"), json!({})).thinking()
}

#[test]
fn a_server_starts_only_when_trusted_and_wanted_and_its_tools_need_a_rule() {
    let mut rig = with_server("more");
    assert_has(&rig.results_of(&[], [connect()])[0], &["no MCP server called docs"]);
    rig.results_of(&["--trust"], []);
    assert_eq!(rig.get("started"), None);
    assert_has(&rig.results_of(&["--trust"], [connect(), remote("say_hi")])[1], &["Permission denied"]);
    assert_eq!(rig.worker()[1].body["tools"], rig.worker()[0].body["tools"]);
    assert!(!rig.worker()[1].mentions("anyOf"));
    rig.user_settings(&json!({"permissions": {"allow": ["mcp__docs"]}}));
    assert_eq!(rig.results_of(&["--trust"], [connect(), remote("say_hi")])[1], "hello");
}

#[test]
fn a_server_that_dies_hangs_or_floods_costs_one_short_result() {
    let mut rig = with_server("more");
    let ran = rig
        .script(["die", "hang", "flood", "say_hi"].into_iter().flat_map(|tool| [connect(), remote(tool)]), [])
        .run(&["--trust", "--yes", "go"]);
    let results: Vec<_> = rig.results().into_iter().skip(1).step_by(2).collect();
    assert!(
        results[..3].iter().all(|result| result.starts_with("MCP server docs: ") && result.len() < 300),
        "{results:?}"
    );
    assert!(results[0].ends_with("out of memory") && results[3] == "hello" && !ran.err.contains("\nnoise"));
}

#[test]
fn names_that_collide_are_refused_at_connect() {
    let mut rig = with_server("say_hi");
    assert_has(&rig.results_of(&["--trust"], [connect()])[0], &["mcp__docs__say_hi would collide"]);
    assert_eq!(rig.worker()[1].tools(), rig.worker()[0].tools());
}

#[test]
fn an_address_that_is_no_server_gets_a_plain_error() {
    let rig = Rig::new();
    let server = Server::start(raw(404, "", "no such page"));
    rig.user_settings(&json!({"mcpServers": {"docs": {"url": server.url}}}));
    let ran = rig.run(&["/mcp docs"]);
    assert_has(&ran.err, &["MCP server docs", "404"]);
    assert!(!ran.err.contains("::"), "{}", ran.err);
}

#[test]
fn a_servers_instructions_structured_results_and_new_tools_reach_the_worker() {
    let mut rig = with_server("grow");
    let schema = call("more_tools", json!({"name": "mcp__docs__grow"}));
    let results =
        rig.results_of(&["--trust", "--yes"], [connect(), schema, remote("grow"), bash("true"), remote("grow")]);
    assert_has(
        &results.concat(),
        &["Say hi first.", "anyOf", "1 row\n{\"rows\":[7]}", "no tool called mcp__docs__grow"],
    );
    assert!(rig.worker()[5].mentions("mcp__docs__grown"));
}

#[test]
fn a_server_that_knows_only_the_newest_handshake_works() {
    assert_eq!(with_server("newest").results_of(&["--trust", "--yes"], [connect(), remote("say_hi")])[1], "hello");
}
