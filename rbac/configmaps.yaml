# Optional, beside placement-read. With it, a report finds a missing ConfigMap, and can evaluate an admission policy
# whose params are ConfigMaps. RBAC cannot keep a ConfigMap's data back, so this role shows all of it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placement-read-configmaps
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
