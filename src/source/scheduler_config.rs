//! Reads `--scheduler-config`.

use std::path::Path;

use itertools::Itertools;

use super::{text_file, without_position};
use crate::{
    cluster::Profile,
    error::{Error, Result},
    model::SchedulerConfig,
};

const MAX_MEBIBYTES: u64 = 1;
const KIND: &str = "KubeSchedulerConfiguration";

pub fn read(path: &Path) -> Result<SchedulerConfig> {
    let refusal = |cause: String| {
        Error::new(
            format!("could not read the scheduler configuration in {}: {cause}", path.display()),
            format!("give the {KIND} that kube-scheduler's --config names, in JSON or YAML"),
        )
    };
    let documents = text_file::documents(path, MAX_MEBIBYTES).map_err(refusal)?;
    let Ok(document) = documents.into_iter().filter(|document| !document.is_null()).exactly_one() else {
        return Err(refusal("it does not have exactly one document".into()));
    };
    if document["kind"] != KIND {
        return Err(refusal(format!("its kind is not {KIND}")));
    }
    let config = SchedulerConfig::decode(document).map_err(|error| refusal(without_position(&error)))?;
    if let Some(name) = config.profiles.iter().map(|profile| &profile.scheduler_name).duplicates().next() {
        return Err(refusal(format!("two profiles have the schedulerName {name:?}")));
    }
    config
        .profiles
        .iter()
        .find_map(Profile::mistake_in)
        .map_or(Ok(config.clone()), |mistake| Err(refusal(mistake)))
}
