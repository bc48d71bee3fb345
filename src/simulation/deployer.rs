//! In which order each tool applies objects, and which of them it leaves out.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Deployer {
    #[default]
    Kubectl,
    /// None where it is not known whether the release exists.
    Helm {
        is_upgrade: Option<bool>,
    },
    Flux,
    ArgoCd,
}

/// When an object is applied. The pods of a hook have ended before the next turn begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    phase: Phase,
    wave: i64,
    pub is_hook: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Before,
    #[default]
    Main,
    After,
}

pub const HELM_HOOK: &str = "helm.sh/hook";
pub const ARGO_CD_HOOK: &str = "argocd.argoproj.io/hook";

impl Deployer {
    /// None for a hook of some other event. `annotation` gives the empty text for one that is not set.
    pub fn turn<'a>(self, annotation: impl Fn(&'static str) -> &'a str) -> Option<Turn> {
        let number = |key| annotation(key).trim().parse().ok();
        let weight = number("helm.sh/hook-weight");
        let (events, wave) = match self {
            Self::Kubectl | Self::Flux => ("", None),
            Self::Helm { .. } => (annotation(HELM_HOOK), weight),
            // Argo CD reads Helm's hooks where an object has none of its own.
            Self::ArgoCd => {
                let argo_hooks = Some(annotation(ARGO_CD_HOOK)).filter(|argo_hooks| !argo_hooks.is_empty());
                (
                    argo_hooks.unwrap_or(annotation(HELM_HOOK)),
                    number("argocd.argoproj.io/sync-wave").or(weight),
                )
            }
        };
        let is_hook = !events.is_empty();
        let phase = if is_hook {
            events.split(',').filter_map(|event| self.phase(event.trim())).min()?
        } else {
            Phase::Main
        };
        Some(Turn { phase, wave: wave.unwrap_or(0), is_hook })
    }

    fn phase(self, event: &str) -> Option<Phase> {
        let is_upgrade = if let Self::Helm { is_upgrade } = self { is_upgrade } else { None };
        match (event, is_upgrade) {
            ("PreSync", _) | ("pre-install", None | Some(false)) | ("pre-upgrade", None | Some(true)) => {
                Some(Phase::Before)
            }
            ("Sync", _) => Some(Phase::Main),
            ("PostSync", _) | ("post-install", None | Some(false)) | ("post-upgrade", None | Some(true)) => {
                Some(Phase::After)
            }
            _ => None,
        }
    }
}
