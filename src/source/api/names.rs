//! Names for shell completion. Nothing here may write to the terminal or read from it.

use kube::config::ExecInteractiveMode;
use serde::Deserialize;

use super::{Api, ApiError, ConnectionFlags, Environment, Limits, ListRequest, kubeconfig};

/// The sections of a kubeconfig.
#[derive(Clone, Copy)]
pub enum Section {
    Contexts,
    Clusters,
    Users,
}

pub fn in_kubeconfig(flags: &ConnectionFlags, section: Section) -> Result<Vec<String>, ApiError> {
    let kubeconfig = kubeconfig::load(flags, &Environment::of_process())?;
    Ok(match section {
        Section::Contexts => kubeconfig.contexts.into_iter().map(|entry| entry.name).collect(),
        Section::Clusters => kubeconfig.clusters.into_iter().map(|entry| entry.name).collect(),
        Section::Users => kubeconfig.auth_infos.into_iter().map(|entry| entry.name).collect(),
    })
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

    let (context, mut config) = kubeconfig::resolve(flags, &Environment::of_process())?;
    if let Some(plugin) = &mut config.auth_info.exec {
        plugin.interactive_mode = Some(ExecInteractiveMode::Never);
    }
    let api = Api::new(context, config, Limits::new(flags.request_timeout))?;
    let request =
        ListRequest { path: collection(api.namespace()), metadata_only: true, ..ListRequest::default() };
    api.whole_list(&request, |page| {
        let page: Page = serde_json::from_slice(page).map_err(|error| error.to_string())?;
        Ok(page.items.into_iter().flatten().map(|item| item.metadata.name).collect())
    })
}
