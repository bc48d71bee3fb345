//! Kubernetes objects, cut down to the fields that a rule reads.
//!
//! Every type keeps the API's own JSON shape. So one definition decodes a list, writes a snapshot
//! and takes a JSON patch, and a field that is not declared here can never leak into a snapshot.

/// Declares structs in the API's shape: camel case, every field optional, defaults left out.
macro_rules! api_structs {
    ($($(#[$attr:meta])* pub struct $name:ident {
        $($(#[$field_attr:meta])* pub $field:ident: $ty:ty),* $(,)?
    })+) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase", remote = "Self")]
        $(#[$attr])*
        pub struct $name {$(
            $(#[$field_attr])*
            #[serde(skip_serializing_if = "crate::model::is_default")]
            pub $field: $ty,
        )*}

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::deserialize(crate::model::maps_only::MapsOnly(deserializer))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        }
    )+};
}

/// Declares an API enum that also carries values from a newer Kubernetes.
macro_rules! open_enum {
    ($(#[$attr:meta])* $name:ident { $($variant:ident),+ $(,)? }) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(from = "crate::model::Text", into = "String")]
        $(#[$attr])*
        pub enum $name {
            #[default]
            Unset,
            $($variant,)+
            Other(crate::model::Text),
        }

        impl From<crate::model::Text> for $name {
            fn from(text: crate::model::Text) -> Self {
                match text.as_str() {
                    "" => Self::Unset,
                    $(stringify!($variant) => Self::$variant,)+
                    _ => Self::Other(text),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self {
                    Self::Unset => "",
                    $(Self::$variant => stringify!($variant),)+
                    Self::Other(text) => text,
                })
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> String {
                value.to_string()
            }
        }
    };
}

mod admission;
mod api;
mod argo_rollout;
mod autoscaler_flags;
mod config_map;
mod device;
mod duration;
mod event;
mod instance_type;
mod karpenter;
mod kind;
mod known_operators;
mod kueue;
mod list;
mod map;
mod maps_only;
mod meta;
mod node;
mod openshift;
mod operators;
mod owner_table;
mod platform;
mod pod;
mod pod_group;
mod pod_spec;
mod policy;
mod probe;
mod quantity;
mod schedule;
mod scheduler_config;
mod security;
mod selector;
mod service;
mod service_account;
mod settings;
mod storage;
mod table;
pub mod template_defaults;
mod webhook;
mod workload;

pub use admission::*;
pub use argo_rollout::*;
pub use config_map::*;
pub use device::*;
pub use duration::*;
pub use event::*;
pub use instance_type::*;
pub use karpenter::*;
pub use kind::*;
pub use known_operators::*;
pub use kueue::*;
pub use list::List;
pub use map::*;
pub use meta::*;
pub use node::*;
pub use openshift::*;
pub use operators::*;
pub use owner_table::*;
pub use pod::*;
pub use pod_group::*;
pub use pod_spec::*;
pub use policy::*;
pub use quantity::*;
pub use schedule::*;
pub use scheduler_config::*;
pub use security::*;
pub use selector::*;
pub use service::*;
pub use service_account::*;
pub use settings::*;
pub use storage::*;
pub use table::*;
pub use webhook::*;
pub use workload::*;

/// A string that is cheap to clone, and needs no allocation when short.
pub type Text = smol_str::SmolStr;

pub use jiff::Timestamp;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For a field that most objects have, though with nothing in it that is read. Those then take no room.
fn unless_empty<'de, D, T>(deserializer: D) -> Result<Option<Box<T>>, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default + PartialEq,
{
    let read: Option<T> = serde::Deserialize::deserialize(deserializer)?;
    Ok(read.filter(|read| !is_default(read)).map(Box::new))
}

/// Removes null fields, which the API server reads as absent.
pub fn drop_nulls(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        serde_json::Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
