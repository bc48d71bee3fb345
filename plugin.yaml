# The Helm plugin. The krew manifest is plugins.yaml.
name: placement
version: 0.1.0
usage: say whether a chart would be accepted, its pods fit, and its rollouts finish
description: Renders a chart, and checks it with kubectl placement check-manifest
platformCommand:
  - command: bash
    args: ["${HELM_PLUGIN_DIR}/scripts/helm-placement"]
