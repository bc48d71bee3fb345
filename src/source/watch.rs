//! Keeps some workloads of a live source up to date, with the pods and events of their namespaces.

use std::{
    sync::mpsc::{Receiver, sync_channel},
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;

use super::{
    Backend, Source,
    api::{ApiError, Change},
    collection_path, json, now,
};
use crate::{
    cluster::{Cluster, KindCoverage, UnreadReason},
    error::{Error, Result},
    model::{Kind, Object, Ref, Text},
};

/// A watch that is this far ahead of its reader waits, so that memory stays flat.
const BACKLOG: usize = 256;
/// Changes that come this close together are taken in as one.
const BURST: Duration = Duration::from_millis(100);

type Update = (Kind, Text, Result<Change<Object>, ApiError>);

pub struct Watching {
    source: Source,
    updates: Receiver<Update>,
    is_cut_off: bool,
}

impl Watching {
    /// Each watch has a thread, which ends with the process or at its first change after this is dropped.
    pub fn start(source: Source, workloads: &[Ref]) -> Self {
        let (sender, updates) = sync_channel(BACKLOG);
        let collections = workloads.iter().flat_map(|name| {
            let workload_kind = name.known_kind();
            let kinds = [workload_kind, name.behaviour().child, Some(Kind::Pod), Some(Kind::Event)];
            kinds.into_iter().flatten().map(|kind| (kind, name.namespace.clone()))
        });
        for (kind, namespace) in collections.unique() {
            let Backend::Live(live) = &source.backend else { break };
            let (api, sender) = (live.api.clone(), sender.clone());
            thread::spawn(move || {
                let send = |change| sender.send((kind, namespace.clone(), change)).is_ok();
                let error = api.watch(
                    &collection_path(kind, Some(&namespace)),
                    |page| json::read_page(page.into_reader(), kind, false),
                    |object| kind.decode_value(object).map_err(|error| error.to_string()),
                    |change| send(Ok(change)),
                );
                error.err().map(|error| send(Err(error)))
            });
        }
        Self { source, updates, is_cut_off: false }
    }

    /// Takes in the next changes, or returns after `timeout` without any. `tell` hears of the connection.
    pub fn follow(&mut self, timeout: Duration, tell: impl Fn(&str)) -> Result<()> {
        let mut deadline = Instant::now() + timeout;
        while let Some(left) = deadline.checked_duration_since(Instant::now())
            && let Ok((kind, namespace, update)) = self.updates.recv_timeout(left)
        {
            deadline = deadline.min(Instant::now() + BURST);
            match update {
                Ok(Change::CutOff(error)) if !std::mem::replace(&mut self.is_cut_off, true) => {
                    tell(&format!("{error}; trying again"));
                }
                Ok(Change::CutOff(_)) => {}
                Ok(change) => {
                    self.is_cut_off = false;
                    self.apply(kind, namespace, change);
                }
                // Events only add detail.
                Err(ApiError::Forbidden { .. }) if kind == Kind::Event => {}
                Err(ApiError::Forbidden { .. }) => {
                    return Err(Error::new(
                        format!("you may not watch {} in namespace {namespace}", kind.resource()),
                        "ask a cluster administrator for the verb watch, which the roles view and edit have",
                    ));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn apply(&mut self, kind: Kind, namespace: Text, change: Change<Object>) {
        let (objects, coverage) = (&mut self.source.contents.objects, &mut self.source.contents.coverage);
        let (gone, present) = match change {
            Change::Listed(all) => {
                if !coverage.knows(kind, &namespace) {
                    let mut namespaces = vec![namespace.clone()];
                    if let KindCoverage::Only { namespaces: known, .. } = coverage.reach(kind) {
                        namespaces.extend_from_slice(known);
                    }
                    coverage.set(kind, KindCoverage::Only { namespaces, gap: UnreadReason::NotRead });
                }
                (objects.of_kind_within(kind, &namespace).cloned().collect(), all)
            }
            // `ttlSecondsAfterFinished` may delete a Job before its end has been looked at.
            Change::Deleted(Object::Job(job)) if job.has_ended() => (Vec::new(), vec![Object::Job(job)]),
            Change::Stored(object) => (Vec::new(), vec![object]),
            Change::Deleted(object) => (vec![object], Vec::new()),
            Change::CutOff(_) => return,
        };
        gone.iter().for_each(|object| _ = objects.remove(&object.metadata().reference()));
        let kept =
            present.into_iter().filter(|object| !matches!(object, Object::Event(event) if !event.is_read()));
        kept.for_each(|object| _ = objects.insert(object));
        self.source.has_read_more = true;
    }

    /// As it is at this moment.
    pub fn cluster(&mut self) -> Cluster {
        self.source.contents.time = now();
        let mut cluster = self.source.cluster();
        cluster.now = self.source.contents.time.unwrap_or(cluster.now);
        cluster
    }

    pub fn into_source(self) -> Source {
        self.source
    }
}
