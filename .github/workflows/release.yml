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
        # A Linux binary needs a glibc as new as the one that it was built on, so these are the oldest runners.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable --no-self-update
      - run: scripts/package
      - run: target/release/kubectl-placement explain --demo || test $? = 1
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
    # The bot only updates a plugin that the index has already.
    if: vars.IN_KREW_INDEX == 'true'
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
          version: ${{ github.ref_name }}
          args: --offline rbac
