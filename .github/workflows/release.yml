name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable --no-self-update
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          rustup target add "$(uname -m)-unknown-linux-musl"
          echo "TARGET_CC=musl-gcc" >>"$GITHUB_ENV"
      - run: scripts/package --static
      - run: |
          tar -C dist -xzf dist/*.tar.gz
          dist/kubectl-placement explain --demo || test $? = 1
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          # Finds nothing if the tag is not the version in Cargo.toml.
          path: dist/kubectl-placement-${{ github.ref_name }}-*.tar.gz
          if-no-files-found: error

  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: scripts/krew-manifest dist/*.tar.gz >plugins.yaml
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$PRERELEASE" dist/*.tar.gz plugins.yaml
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}

  krew-index:
    # The bot only updates a plugin that the index has already, and fails on a pre-release.
    if: vars.IN_KREW_INDEX == 'true' && !contains(github.ref_name, '-')
    needs: publish
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: sed -i -e '/^#/d' -e "s|@REPOSITORY_URL@|$REPOSITORY_URL|" .krew.yaml
      - uses: rajatjindal/krew-release-bot@v0.0.50

  action:
    needs: publish
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./
        with:
          args: --offline rbac
