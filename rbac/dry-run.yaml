# WARNING: RBAC cannot tell a dry run from a write. These roles also allow real writes and evictions.
# Bind them only to those who may do that anyway. The plugin works without them: see docs/access.md#permissions.

# For explain-pending, check-manifest and drain-simulate, which ask whether admission would accept a workload's pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placement-dry-run-pods
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
---
# For drain-simulate, which asks whether a webhook or a policy would refuse an eviction.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placement-dry-run-evictions
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
# For check-manifest, which applies each object as a dry run. Make these the kinds that your manifests hold.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placement-dry-run-apply
rules:
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, serviceaccounts, services]
    verbs: [get, create, patch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [get, create, patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, create, patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, create, patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, create, patch]
