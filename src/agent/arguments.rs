//! Reads a call's arguments as the model meant them, and refuses what would be passed over in silence.

use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

use crate::text;

/// Gives each value the type that the schema wants, where the model sent it as a string, or `5.0` for `5`.
pub fn coerce(value: &mut Value, schema: &Value) {
    let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let wants = |kind: &str| kinds.iter().any(|wanted| wanted == kind);
    if let Some(text) = value.as_str().filter(|_| !wants("string") && kinds.iter().any(Value::is_string)) {
        let parsed = serde_json::from_str(text).or_else(|_| serde_json::from_str(&text.to_lowercase()));
        *value = parsed.unwrap_or_else(|_| value.take());
    }
    match value {
        Value::Number(number) if wants("string") && kinds.len() == 1 => *value = number.to_string().into(),
        Value::Number(number) if wants("integer") && number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0) {
                *value = (whole as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(item, &schema["items"])),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| coerce(field, &schema["properties"][name])),
        _ => {}
    }
}

/// The error names the field. An extra field inside an argument, as in a todo, changes nothing and may pass.
pub fn check<T: DeserializeOwned>(input: &Value) -> Result<(), String> {
    let mut unknown = Vec::new();
    let mut note = |path: Path<'_>| {
        if let Path::Map { parent: Path::Root, key } = path {
            unknown.push(format!("`{}`", text::brief(&key, 60)));
        }
    };
    let read = serde_path_to_error::deserialize::<_, T>(serde_ignored::Deserializer::new(input, &mut note));
    match read {
        _ if !unknown.is_empty() => Err(format!("it has no argument {}", text::list(&unknown, 10))),
        Ok(_) => Ok(()),
        Err(error) => Err(text::brief(&error.to_string(), 300)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn a_value_sent_as_a_string_is_the_value_and_a_string_stays_one(count: u32, flag: bool, list: Vec<u8>) {
            let kinds = json!({
                "count": {"type": "integer"},
                "flag": {"type": "boolean"},
                "list": {"type": "array", "items": {"type": "integer"}},
                "word": {"type": "string"},
            });
            let word = count.to_string();
            let mut input = json!({"count": format!("{count}.0"), "flag": flag.to_string(), "list": json!(list).to_string(), "word": word});
            coerce(&mut input, &json!({"type": "object", "properties": kinds}));
            prop_assert_eq!(input, json!({"count": count, "flag": flag, "list": list, "word": word}));
        }
    }
}
