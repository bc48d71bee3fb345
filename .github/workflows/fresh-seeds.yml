name: Fresh seeds

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  differential:
    strategy:
      fail-fast: false
      matrix:
        # The oldest and the newest supported release that conda-forge has.
        kubernetes: ["1.30.3", "1.34.3"]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      LAB_KUBERNETES_VERSION: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable --no-self-update
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - name: Compare with the control plane on 100 seeds that no earlier run had
        run: |
          first=$((1000000 + GITHUB_RUN_NUMBER * 100))
          DIFFERENTIAL_SEEDS="$first..$((first + 100))" cargo test --locked --test integration live::differential
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: disagreements-${{ matrix.kubernetes }}
          path: target/tmp/differential

  properties:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable --no-self-update
      - uses: Swatinem/rust-cache@v2
      - name: Check the properties on 500 seeds that no earlier run had
        run: |
          first=$((1000000 + GITHUB_RUN_NUMBER * 500))
          PROPERTY_SEEDS="$first..$((first + 500))" cargo test --locked --release --lib -- property_tests upgrade::tests
