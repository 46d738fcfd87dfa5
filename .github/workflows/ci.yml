name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.stages }}
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        stages:
          - style budgets clippy features docs
          - tests
          - minimum_rust platforms
          - fuzz
          - install
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/run ${{ matrix.stages }}

  # These mount volumes and make network namespaces.
  check-as-root:
    name: ${{ matrix.stages }}
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        stages:
          - volumes
          - interop
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run ${{ matrix.stages }}
