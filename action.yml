name: kubectl placement
description: Says whether a cluster would accept manifests, whether their pods fit, and whether their rollouts finish
inputs:
  args:
    description: The arguments of check-manifest, separated by white space; quote one that has any
    default: --offline --repo .
  version:
    description: The tag of the release to install; by default, the version that the action's own commit has
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
      env:
        ARGS: ${{ inputs.args }}
        VERSION: ${{ inputs.version }}
