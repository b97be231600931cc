//! The real binary against a scripted server. It is one test program, since linking is slow.

mod checks;
mod context;
mod crashes;
mod dashboard;
mod decisions;
mod jobs;
mod library;
mod outages;
mod permissions;
mod picture;
mod real;
mod settings;
mod snapshots;
mod support;
mod tools;
