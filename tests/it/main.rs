//! The real binary against a scripted server. It is one test program, since linking is slow.

mod chat_completions;
mod checks;
mod cli;
mod context;
mod crashes;
mod dashboard;
mod decisions;
mod hooks;
mod jobs;
mod knowledge;
mod layers;
mod library;
mod mcp;
mod outages;
mod permissions;
mod picture;
mod real;
mod settings;
mod snapshots;
mod stopping;
mod stored;
mod support;
mod team;
mod tools;
mod workflows;
