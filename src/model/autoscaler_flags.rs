//! The flags of cluster-autoscaler that a rule reads. No other command or argument of any container is kept.

use std::{fmt, sync::Arc};

use serde::{
    Deserializer,
    de::{SeqAccess, Visitor},
};

use super::{Container, Meta, PodSpec, Text, annotation};

/// Each with whether it needs a value, which may then be the next word.
const FLAGS: [(&str, bool); 16] = [
    // Upstream spells it so.
    ("blocking-system-pod-distruption-timeout", true),
    ("cores-total", true),
    ("expander", true),
    ("expendable-pods-priority-cutoff", true),
    ("ignore-daemonsets-utilization", false),
    ("ignore-mirror-pods-utilization", false),
    ("max-nodes-total", true),
    ("memory-total", true),
    ("namespace", true),
    ("scale-down-delay-after-add", true),
    ("scale-down-enabled", false),
    ("scale-down-gpu-utilization-threshold", true),
    ("scale-down-utilization-threshold", true),
    ("skip-nodes-with-custom-controller-pods", false),
    ("skip-nodes-with-local-storage", false),
    ("skip-nodes-with-system-pods", false),
];

const PROGRAM: &str = "cluster-autoscaler";

/// Reads a container's `command` or `args` as `--NAME=VALUE` words. None where it has none of the flags.
pub(super) fn among_words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<Text>>, D::Error> {
    struct Words;

    impl<'de> Visitor<'de> for Words {
        type Value = Option<Box<Text>>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a list of strings")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            let (mut kept, mut awaits_value) = (Vec::<String>::new(), false);
            // A manifest may have a number here, which its schema reports.
            while let Some(item) = items.next_element::<serde_json::Value>()? {
                // A shell's script is one item.
                for word in item.as_str().unwrap_or_default().split_whitespace() {
                    if let Some(flag) = kept.last_mut().filter(|_| std::mem::take(&mut awaits_value)) {
                        flag.push_str(word);
                    } else if let Some(flag) = word.strip_prefix('-').map(|rest| rest.trim_start_matches('-'))
                    {
                        let (name, value) =
                            flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
                        let Some((_, needs_value)) = FLAGS.iter().find(|(known, _)| *known == name) else {
                            continue;
                        };
                        awaits_value = *needs_value && value.is_none();
                        kept.push(format!(
                            "--{name}={}",
                            value.unwrap_or(if awaits_value { "" } else { "true" })
                        ));
                    }
                }
            }
            Ok((!kept.is_empty()).then(|| Box::new(kept.join(" ").into())))
        }
    }

    deserializer.deserialize_seq(Words)
}

impl Container {
    pub fn is_cluster_autoscaler(&self) -> bool {
        let image = self.image.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
        self.name == PROGRAM || image == Some(PROGRAM)
    }
}

/// Drops the flags of every container of a new pod. Those of cluster-autoscaler move to an annotation, which a snapshot saves.
pub(super) fn move_to_annotation(metadata: &mut Meta, spec: &mut PodSpec) {
    for container in spec.all_containers_mut() {
        let flags = [container.command.take(), container.args.take()];
        if flags.iter().any(Option::is_some) && container.is_cluster_autoscaler() {
            let flags = itertools::join(flags.into_iter().flatten(), " ");
            metadata.annotations.set(annotation::AUTOSCALER_FLAGS, flags.into());
        }
    }
}

/// Reads the spec of a pod template. Only a pod shows with which flags the autoscaler runs.
pub(super) fn without_flags<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<PodSpec>, D::Error> {
    let mut spec = PodSpec::deserialize(deserializer)?;
    spec.all_containers_mut().for_each(|container| (container.command, container.args) = (None, None));
    Ok(spec.into())
}
