//! The names that Tab offers. Whatever goes wrong or takes long, there are simply none.

use std::{sync::mpsc, thread, time::Duration};

pub use super::api::names::Section;
use super::{Location, Source, SourceOptions, api::names, collection_path};
use crate::{error::Result, model::Kind};

/// Leaves time, within two seconds, for kubectl and this program to start.
const COMPLETION_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy)]
pub enum Listing {
    Objects { kind: Kind, all_namespaces: bool },
    Kubeconfig(Section),
}

/// The work may outlast the call, so the process is to end soon after.
pub fn list(options: SourceOptions, listing: Listing) -> Vec<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(read(&options, listing).unwrap_or_default()));
    receiver.recv_timeout(COMPLETION_TIMEOUT).unwrap_or_default()
}

fn read(options: &SourceOptions, listing: Listing) -> Result<Vec<String>> {
    let (kind, everywhere) = match (listing, &options.location) {
        (Listing::Objects { kind, all_namespaces }, _) => (kind, all_namespaces || !kind.is_namespaced()),
        (Listing::Kubeconfig(section), Location::Live(flags)) => {
            return Ok(names::in_kubeconfig(flags, section)?);
        }
        (Listing::Kubeconfig(_), _) => return Ok(Vec::new()),
    };
    match &options.location {
        Location::Live(flags) => Ok(names::in_cluster(flags, |namespace| {
            collection_path(kind, (!everywhere).then_some(namespace))
        })?),
        // Standard input is the keyboard.
        Location::Files(paths) if paths.iter().any(|path| path == "-") => Ok(Vec::new()),
        Location::Files(_) | Location::Demo => {
            let source = Source::open(options)?;
            let objects = source.objects().of_kind(kind);
            let within =
                objects.filter(|object| everywhere || object.metadata().namespace == *source.namespace());
            Ok(within.map(|object| object.metadata().name.to_string()).collect())
        }
    }
}
