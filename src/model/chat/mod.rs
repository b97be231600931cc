//! The OpenAI chat-completions wire format.

mod reply;
mod request;
#[cfg(test)]
mod tests;

pub use reply::read;
pub use request::body;
