- id: check-manifest
  name: check Kubernetes manifests
  description: Finds what the API server would reject. Builds the plugin with cargo, and contacts no cluster.
  language: rust
  entry: &entry kubectl-placement check-manifest --offline --allow-empty
  types: [yaml]
  exclude: &not-manifests (^|/)(\.|templates/|(Chart|kustomization|values[^/]*)\.ya?ml$)
  # One run, so that a custom resource is checked against a definition beside it.
  require_serial: true

- id: check-manifest-installed
  name: check Kubernetes manifests
  description: The same, with the kubectl-placement that is on PATH.
  language: system
  entry: *entry
  types: [yaml]
  exclude: *not-manifests
  require_serial: true
