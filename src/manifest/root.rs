//! An object's tree, with a copy of the few fields that every stage of a check asks for.

use std::{
    ops::{Deref, DerefMut},
    sync::OnceLock,
};

use super::{At, Node};
use crate::model::Text;

/// Each is empty where it is not set, or is not a string.
pub struct Heading {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub namespace: Text,
    pub has_annotations: bool,
}

/// Any change to the tree discards the heading, which is then read afresh.
pub struct Root {
    node: Node,
    heading: OnceLock<Heading>,
}

impl Root {
    #[inline]
    pub fn heading(&self) -> &Heading {
        self.heading.get_or_init(|| {
            let (object, metadata) = (At::new(&self.node), At::new(&self.node).get("metadata"));
            Heading {
                api_version: object.get("apiVersion").str().into(),
                kind: object.get("kind").str().into(),
                name: metadata.get("name").str().into(),
                namespace: metadata.get("namespace").str().into(),
                has_annotations: metadata.get("annotations").is_set(),
            }
        })
    }
}

impl From<Node> for Root {
    fn from(node: Node) -> Self {
        Self { node, heading: OnceLock::new() }
    }
}

impl From<Root> for Node {
    fn from(root: Root) -> Self {
        root.node
    }
}

impl Deref for Root {
    type Target = Node;

    #[inline]
    fn deref(&self) -> &Node {
        &self.node
    }
}

impl DerefMut for Root {
    fn deref_mut(&mut self) -> &mut Node {
        self.heading.take();
        &mut self.node
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_heading_follows_a_change_to_the_tree() {
        let mut root = Root::from(Node::from(&json!({"metadata": {"name": "${NAME}"}})));
        assert_eq!(root.heading().name, "${NAME}");
        *root = Node::from(&json!({"metadata": {"name": "web"}}));
        assert_eq!(root.heading().name, "web");
    }
}
