//! Reads `--substitute-from`: ConfigMaps, or lines of `NAME=VALUE`.

use std::path::Path;

use super::text_file;
use crate::{
    error::{Error, Result},
    manifest::{File, Manifest},
    model::Text,
};

const MAX_MEBIBYTES: u64 = 4;

pub fn read(path: &Path) -> Result<Vec<(Text, Text)>> {
    let refusal = |cause: String| {
        Error::new(
            format!("could not read the variables in {}: {cause}", path.display()),
            "give a ConfigMap, or lines of NAME=VALUE",
        )
    };
    let file = File::read(
        String::new(),
        text_file::read(path, MAX_MEBIBYTES).map_err(|error| refusal(error.to_string()))?,
    );
    if file.manifests.iter().any(|manifest| manifest.kind() == "ConfigMap") {
        return Ok(file
            .manifests
            .iter()
            .filter(|manifest| manifest.kind() == "ConfigMap")
            .flat_map(of_config_map)
            .collect());
    }
    let lines = file
        .text
        .lines()
        .map(str::trim)
        .zip(1..)
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|(line, number): (_, usize)| {
            assignment(line).map_err(|_| refusal(format!("line {number} is not NAME=VALUE")))
        })
        .collect()
}

pub(super) fn of_config_map(manifest: &Manifest) -> Vec<(Text, Text)> {
    manifest
        .at()
        .get("data")
        .entries()
        .filter_map(|(name, value)| Some((name.into(), value.text()?.into())))
        .collect()
}

pub fn assignment(text: &str) -> Result<(Text, Text), &'static str> {
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|letter| letter.is_ascii_alphanumeric() || letter == b'_')
    };
    text.split_once('=')
        .filter(|(name, _)| is_name(name))
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write NAME=VALUE")
}
