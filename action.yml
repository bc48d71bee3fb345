name: kubectl placement
description: Says whether a cluster would accept manifests, whether their pods fit, and whether their rollouts finish
inputs:
  args:
    description: The arguments of check-manifest, separated by white space
    default: --offline --repo .
  version:
    description: The tag of the release to install; by default, the one at which the action is used
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
      env:
        ARGS: ${{ inputs.args }}
        VERSION: ${{ inputs.version || github.action_ref }}
        RELEASES: ${{ github.server_url }}/${{ github.action_repository || github.repository }}/releases/download
