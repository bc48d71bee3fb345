//! Holds the plugin against a real control plane, on clusters that the generator draws.
//!
//! `record` puts questions to the control plane, and keeps its answers in a `Case`. `compare` asks the plugin the same
//! on the case's snapshots, and needs no control plane. So a live test and a replay differ only in where the case is from.

mod compare;
mod disruptions;
mod record;
mod scheduler;
mod setup;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{BufReader, Write},
    path::{Path, PathBuf},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
pub use record::record;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::in_checkout;

/// What a real control plane said of one seed's cluster. Each `cluster` is a List, as `kubectl get` prints it.
#[derive(Serialize, Deserialize)]
pub struct Case {
    pub seed: u64,
    pub version: String,
    /// As it was for `submissions`.
    cluster: Value,
    /// The profile under which `submissions` were scheduled, unless it was the default one.
    #[serde(default)]
    pub profile: Option<Value>,
    pub submissions: Vec<Submission>,
    pub drain: Drain,
    /// None where the drain has left no workload whole.
    pub rollout: Option<Rollout>,
}

/// An object that was put to admission.
#[derive(Serialize, Deserialize)]
pub struct Submission {
    written: Value,
    /// The object as it would be stored, or the API server's refusal.
    pub admitted: Result<Value, String>,
    pub scheduled: Option<Scheduled>,
}

/// The scheduler's whole answer for one pod.
#[derive(Default, Serialize, Deserialize)]
pub struct Scheduled {
    feasible: BTreeSet<String>,
    /// The nodes that pass each rule, when that is the only one.
    passing: BTreeMap<String, BTreeSet<String>>,
    /// None where a node fits.
    message: Option<String>,
    /// By node and by plugin, with the weights applied.
    scores: BTreeMap<String, BTreeMap<String, i64>>,
    /// The node, and the victims' names.
    pub preemption: Option<(String, BTreeSet<String>)>,
}

#[derive(Serialize, Deserialize)]
pub struct Drain {
    cluster: Value,
    /// By workload, whether a dry run could evict any of its pods.
    evictable: BTreeMap<String, bool>,
    node: String,
    pub verdict: String,
}

#[derive(Serialize, Deserialize)]
pub struct Rollout {
    cluster: Value,
    manifest: Value,
    pub verdict: String,
    peak_pods: u64,
}

pub fn recorded_folder() -> PathBuf {
    in_checkout("tests/integration/differential/recorded")
}

impl Case {
    pub fn load(path: &Path) -> Self {
        serde_json::from_reader(BufReader::new(GzDecoder::new(File::open(path).unwrap()))).unwrap()
    }

    pub fn save(&self, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        let file = File::create(folder.join(format!("{}-{}.json.gz", self.version, self.seed))).unwrap();
        let mut gzip = GzEncoder::new(file, Compression::best());
        gzip.write_all(&serde_json::to_vec(self).unwrap()).unwrap();
        gzip.finish().unwrap();
    }

    /// Says where the plugin disagrees, if it does, and keeps the case and the files that the plugin was given.
    pub fn check(&self) -> Result<(), String> {
        let (sandbox, found) = compare::disagreements(self);
        if found.is_empty() {
            return Ok(());
        }
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("differential/{}-{}", self.version, self.seed));
        self.save(&folder);
        for file in fs::read_dir(sandbox.file("")).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.join(file.file_name())).unwrap();
        }
        Err(format!(
            "seed {} on Kubernetes {}, whose snapshots are in {}:\n{}",
            self.seed,
            self.version,
            folder.display(),
            found.join("\n")
        ))
    }
}

/// Runs `check` on two items at a time, and fails with all the errors.
pub fn assert_all_agree<T: Sync>(items: &[T], check: impl Fn(&T) -> Result<(), String> + Sync) {
    use rayon::prelude::*;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let errors: Vec<_> =
        pool.install(|| items.par_iter().with_max_len(1).filter_map(|item| check(item).err()).collect());
    assert!(errors.is_empty(), "{} of {} disagree\n\n{}", errors.len(), items.len(), errors.join("\n\n"));
}
