//! Makes any number of values from a file of real ones.
//!
//! Repeating a record would make it look more compressible than it is. So each field of a JSON
//! value comes from a record of its own, and text is cut at new places each time.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::Value;

const TEXT_LENS: std::ops::RangeInclusive<usize> = 300..=1000;

pub enum Records {
    /// A value is one choice from each of these, put together.
    Json(Vec<Vec<String>>),
    Text(Vec<u8>),
    /// Random bytes, this many in each value.
    Noise(usize),
}

impl Records {
    /// A `.json` file has an array of records, at its top or one level down. A `.jsonl` file has
    /// one on each line. Any other is text.
    pub fn read(path: &Path) -> Result<Records> {
        let read = || {
            let bytes = fs::read(path)?;
            let records: Vec<Value> = match path.extension().and_then(|it| it.to_str()) {
                Some("json") => longest_array(serde_json::from_slice(&bytes)?),
                Some("jsonl") => serde_json::Deserializer::from_slice(&bytes)
                    .into_iter()
                    .collect::<Result<_, _>>()?,
                _ => {
                    ensure!(bytes.len() > *TEXT_LENS.end(), "it is shorter than one value");
                    return Ok(Records::Text(bytes));
                }
            };
            ensure!(!records.is_empty(), "it has no array of records");
            let mut pieces = Vec::new();
            add_pieces(&Vec::from_iter(&records), &mut pieces);
            Ok(Records::Json(pieces))
        };
        read().with_context(|| path.display().to_string())
    }

    pub fn draw(&self, rng: &mut Rng) -> Vec<u8> {
        match self {
            Records::Json(pieces) => {
                String::from_iter(pieces.iter().map(|it| &*it[rng.usize(..it.len())])).into()
            }
            Records::Text(text) => {
                text[rng.usize(..text.len() - TEXT_LENS.end())..][..rng.usize(TEXT_LENS)].into()
            }
            Records::Noise(len) => {
                let mut noise = vec![0; *len];
                rng.fill(&mut noise);
                noise
            }
        }
    }
}

fn longest_array(document: Value) -> Vec<Value> {
    match document {
        Value::Array(items) => items,
        Value::Object(fields) => {
            fields.into_values().map(longest_array).max_by_key(Vec::len).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

/// An object has the fields of the first of `values`.
fn add_pieces(values: &[&Value], pieces: &mut Vec<Vec<String>>) {
    let Some(fields) = values[0].as_object().filter(|fields| !fields.is_empty()) else {
        return pieces.push(values.iter().map(|value| value.to_string()).collect());
    };
    for (index, name) in fields.keys().enumerate() {
        let opening = if index == 0 { '{' } else { ',' };
        pieces.push(vec![format!("{opening}{}:", Value::from(name.as_str()))]);
        add_pieces(&Vec::from_iter(values.iter().filter_map(|value| value.get(name))), pieces);
    }
    pieces.push(vec!["}".to_owned()]);
}

#[test]
fn each_field_comes_from_a_record_of_its_own() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("records.json");
    fs::write(&path, r#"{"box":[1],"all":[{"a":1,"b":{"c":"x"}},{"a":2,"b":{"c":"y"}}]}"#).unwrap();
    let (records, rng) = (Records::read(&path).unwrap(), &mut Rng::with_seed(1));
    let drawn = std::collections::BTreeSet::from_iter((0..50).map(|_| records.draw(rng)));
    assert!(drawn.len() == 4 && drawn.contains(&br#"{"a":1,"b":{"c":"y"}}"#[..]));
}
