//! What a server wants back with a block, such as a signature. It goes only to a server of the same wire format.

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::SerializeMap};
use serde_json::{Map, Value};

/// In a log, these formats' data stands under a key, and Messages data as the block's own extra fields.
const KEYS: [(Wire, &str); 2] = [(Wire::ChatCompletions, "chat_completions"), (Wire::Responses, "responses")];

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Messages,
    ChatCompletions,
    Responses,
}

/// Data that only the server which sent it understands, tagged with its wire format. The default is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replay(Option<(Wire, Value)>);

impl Replay {
    pub(super) fn new(wire: Wire, data: impl Into<Value>) -> Self {
        Self(Some((wire, data.into())))
    }

    /// The data, if it came by this wire format.
    pub(super) fn fields(&self, wire: Wire) -> Option<&Value> {
        self.0.as_ref().filter(|(origin, _)| *origin == wire).map(|(_, data)| data)
    }

    /// Whether it came by another wire format.
    pub(super) fn is_foreign_to(&self, wire: Wire) -> bool {
        self.0.as_ref().is_some_and(|(origin, _)| *origin != wire)
    }
}

impl Serialize for Replay {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            None => serializer.serialize_map(Some(0))?.end(),
            Some((wire, data)) => match KEYS.iter().find(|(keyed, _)| keyed == wire) {
                Some((_, key)) => serializer.collect_map([(key, data)]),
                None => data.serialize(serializer),
            },
        }
    }
}

impl<'de> Deserialize<'de> for Replay {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = Map::deserialize(deserializer)?;
        Ok(match KEYS.iter().find_map(|(wire, key)| Some((*wire, fields.remove(*key)?))) {
            Some((wire, data)) => Self::new(wire, data),
            None if fields.is_empty() => Self::default(),
            None => Self::new(Wire::Messages, fields),
        })
    }
}
