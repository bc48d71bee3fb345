//! Names for shell completion. Nothing here may write to the terminal or read from it.

use serde::Deserialize;

use super::connect::Kubeconfig;
use super::{Api, ApiError, ConnectionFlags, Environment, Limits, ListRequest};

/// The sections of a kubeconfig.
#[derive(Clone, Copy)]
pub enum Section {
    Contexts,
    Clusters,
    Users,
}

pub fn in_kubeconfig(flags: &ConnectionFlags, section: Section) -> Result<Vec<String>, ApiError> {
    let kind = match section {
        Section::Contexts => "context",
        Section::Clusters => "cluster",
        Section::Users => "user",
    };
    Ok(Kubeconfig::load(flags, &Environment::of_process())?.names(kind).map(Into::into).collect())
}

/// `collection` gets the connection's namespace, and gives the path to list.
pub fn in_cluster(
    flags: &ConnectionFlags,
    collection: impl FnOnce(&str) -> String,
) -> Result<Vec<String>, ApiError> {
    #[derive(Deserialize)]
    struct Page {
        items: Option<Vec<Item>>,
    }
    #[derive(Deserialize)]
    struct Item {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }

    let env = Environment { is_completing: true, ..Environment::of_process() };
    let api = Api::connect_in(flags, &env, Limits::new(flags.request_timeout))?;
    let request =
        ListRequest { path: collection(api.namespace()), metadata_only: true, ..ListRequest::default() };
    api.whole_list(&request, |page| {
        let page: Page = serde_json::from_slice(&page.joined()).map_err(|error| error.to_string())?;
        Ok(page.items.into_iter().flatten().map(|item| item.metadata.name).collect())
    })
}
