//! A small file that is read whole.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;
use serde_json::Value;

/// Without its byte-order mark.
pub fn read(path: &Path, max_mebibytes: u64) -> io::Result<String> {
    let (mut text, max) = (String::new(), max_mebibytes << 20);
    if DecodeReaderBytes::new(File::open(path)?).take(max + 1).read_to_string(&mut text)? as u64 > max {
        return Err(io::Error::other(format!("it is larger than {max_mebibytes} MiB")));
    }
    Ok(text)
}

/// The documents of a YAML or JSON file, or why it cannot be read. An empty document is null.
pub fn documents(path: &Path, max_mebibytes: u64) -> Result<Vec<Value>, String> {
    let text = read(path, max_mebibytes).map_err(|error| error.to_string())?;
    let merged = serde_yaml::Deserializer::from_str(&text).map(|document| {
        let mut yaml = serde_yaml::Value::deserialize(document)?;
        yaml.apply_merge()?;
        Value::deserialize(yaml)
    });
    merged.collect::<Result<_, _>>().map_err(|error| error.to_string())
}
