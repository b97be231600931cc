//! OpenAI's Responses wire format. Nothing is stored on the server, so its reasoning is sent back with each request.

mod reply;
mod request;
#[cfg(test)]
mod tests;

pub use reply::read;
pub use request::body;
