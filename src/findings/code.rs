//! The names by which `--fail-on` and `--ignore` know findings. A released name never changes.

use std::fmt;

use serde::Serialize;

macro_rules! codes {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
        pub enum Code { $(#[serde(rename = $name)] $variant,)* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

// Reports sort by code, so the names stay in alphabetical order.
codes! {
    AdmissionDenied "admission-denied", AdmissionPolicy "admission-policy",
    AdmissionWarning "admission-warning", ApiOffByDefault "api-off-by-default", AssumedEmpty "assumed-empty",
    AssumedReleased "assumed-released", Autoscaler "autoscaler", AutoscalerMaximum "autoscaler-maximum",
    BadEncoding "bad-encoding", Baseline "baseline", Budget "budget", BudgetBlocksDrains "budget-blocks-drains",
    BuildFailed "build-failed", CelNotChecked "cel-not-checked", CelRule "cel-rule",
    ClusterInfoDump "cluster-info-dump", ClusterUnhealthy "cluster-unhealthy", ComesBack "comes-back",
    ConflictingFields "conflicting-fields", ConsolidateAfter "consolidate-after",
    ConsolidateNever "consolidate-never", ControlPlane "control-plane", CustomScheduler "custom-scheduler",
    DeadNode "dead-node", DeprecatedApi "deprecated-api", Devices "devices", DoNotDisrupt "do-not-disrupt",
    DroppedField "dropped-field", DryRun "dry-run", DuplicateKey "duplicate-key",
    DuplicateObject "duplicate-object", DuplicateValue "duplicate-value", EmptyInput "empty-input",
    EmptyDir "emptydir", ExtendedResourceToleration "extended-resource-toleration",
    Finalizer "finalizer", Forbidden "forbidden", ForbiddenField "forbidden-field",
    Gang "gang", HelmRefused "helm-refused", ImmutableField "immutable-field",
    InvalidAddress "invalid-address", InvalidAnnotation "invalid-annotation", InvalidBase64 "invalid-base64",
    InvalidDefinition "invalid-definition", InvalidFormat "invalid-format", InvalidHost "invalid-host",
    InvalidImage "invalid-image", InvalidKey "invalid-key", InvalidLabel "invalid-label",
    InvalidLength "invalid-length", InvalidName "invalid-name", InvalidPath "invalid-path",
    InvalidPercent "invalid-percent", InvalidPort "invalid-port", InvalidQuantity "invalid-quantity",
    InvalidReference "invalid-reference", InvalidResource "invalid-resource",
    InvalidSchedule "invalid-schedule", InvalidSchema "invalid-schema", InvalidSecret "invalid-secret",
    InvalidSelector "invalid-selector", InvalidTime "invalid-time", InvalidValue "invalid-value",
    Irreplaceable "irreplaceable", JobFails "job-fails", Kueue "kueue", LikeForLike "like-for-like",
    LimitReached "limit-reached", ListFailed "list-failed", LocalStorage "local-storage",
    LocalVolume "local-volume",
    LoneReplicas "lone-replicas", LongName "long-name", MinSize "min-size", MissingField "missing-field", MissingKind "missing-kind",
    MissingNamespace "missing-namespace", MissingPods "missing-pods", MissingReference "missing-reference",
    MountableSecrets "mountable-secrets",
    NamespaceSelector "namespace-selector", NeedsNodes "needs-nodes", NeedsSeveralNodes "needs-several-nodes",
    NeverRuns "never-runs",
    NextRolloutDelayed "next-rollout-delayed", NextRolloutStuck "next-rollout-stuck", NextRun "next-run",
    NoRoomToMove "no-room-to-move", NoSchema "no-schema", NoSelector "no-selector", NoValue "no-value",
    NodeDoNotDisrupt "node-do-not-disrupt", NodeLoss "node-loss", NodePortRange "node-port-range",
    NodePortTaken "node-port-taken", NodePressure "node-pressure", NodeSupport "node-support",
    NotAManifest "not-a-manifest", NotAnObject "not-an-object",
    NotBuilt "not-built", NotComingBack "not-coming-back", NotDeployed "not-deployed",
    NotEvictable "not-evictable", NotPlaced "not-placed", NotRead "not-read", NotReady "not-ready", NotServed "not-served",
    NothingCheaper "nothing-cheaper", NumberTooLarge "number-too-large", OneNamespace "one-namespace",
    OrderDecides "order-decides", OutOfRange "out-of-range", Outage "outage",
    OutsideRepository "outside-repository",
    OverlappingBudgets "overlapping-budgets", PatternMismatch "pattern-mismatch", Pdb "pdb",
    PodDoNotDisrupt "pod-do-not-disrupt", PodNotEvictable "pod-not-evictable", PodSecurity "pod-security", PodsFitNowhere "pods-fit-nowhere",
    PodsPending "pods-pending", PodsRefused "pods-refused", Preempts "preempts",
    QueueNever "queue-never", QueueWaits "queue-waits", QuotaUse "quota-use",
    RecentScaleUp "recent-scale-up", RejectedKind "rejected-kind", Removable "removable",
    RemovedApi "removed-api", RequestAndLimit "request-and-limit", ResetsReplicas "resets-replicas",
    Restarting "restarting",
    RolloutDelayed "rollout-delayed", RolloutStuck "rollout-stuck", RolloutUneven "rollout-uneven",
    ScaleDownDisabled "scale-down-disabled",
    SchemaAlternatives "schema-alternatives", SchemaNotChecked "schema-not-checked", SchemaOnly "schema-only",
    SelectorMismatch "selector-mismatch", SelectsNothing "selects-nothing", ServerRefused "server-refused",
    ServerWarning "server-warning", SeveralPdbs "several-pdbs", ShortTimeout "short-timeout",
    SlowEviction "slow-eviction", SopsEncrypted "sops-encrypted", SpotToSpot "spot-to-spot", StaticPool "static-pool",
    Suspended "suspended", SystemPod "system-pod", TolerationWithoutSelector "toleration-without-selector",
    TooDeep "too-deep", TooDisruptive "too-disruptive", TooFewDomains "too-few-domains", TooLarge "too-large", TooLong "too-long",
    TooMany "too-many", TooManyAliases "too-many-aliases", Uninitialized "uninitialized",
    WrongUnit "unit-slip", UnknownApiVersion "unknown-api-version", UnknownClaim "unknown-claim",
    UnknownIgnore "unknown-code", UnknownField "unknown-field", UnknownKind "unknown-kind",
    UnknownTopologyKey "unknown-topology-key", UnknownVolume "unknown-volume", Unmanaged "unmanaged",
    UnmetPreference "unmet-preference", UnreadOwner "unread-owner", Unreadable "unreadable",
    UnrenderedTemplate "unrendered-template", UnreplicatedPod "unreplicated-pod",
    UnsafeSysctl "unsafe-sysctl", UnservedVersion "unserved-version", UnsupportedValue "unsupported-value",
    Utilization "utilization", Version "version", Waits "waits", Webhooks "webhooks", WhenEmpty "when-empty",
    WrongType "wrong-type", YamlSyntax "yaml-syntax", ZoneLoss "zone-loss",
}

impl Code {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.name() == name)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_manual_lists_exactly_these_codes() {
        let pages = [
            include_str!("../../docs/diagnostics.md"),
            include_str!("../../docs/output.md"),
            include_str!("../../docs/audit.md"),
            include_str!("../../docs/shrink.md"),
        ];
        let tables = pages.into_iter().flat_map(|page| page.split("\n| Code |").skip(1));
        let rows = tables.flat_map(|table| table.lines().skip(2).take_while(|row| row.starts_with('|')));
        let listed: BTreeSet<_> =
            rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect();
        assert_eq!(Vec::from_iter(listed), Vec::from_iter(Code::ALL.iter().map(|code| code.name())));
    }
}
