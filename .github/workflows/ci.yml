name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:
  # An advisory can appear while nothing is pushed.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  linux:
    name: Linux, ${{ matrix.job }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        job: [tests, release]
    container:
      # The tests take their peers from Debian 12, and make network namespaces.
      image: rust:1.95-bookworm
      options: --init --privileged --shm-size 2g
    steps:
      - uses: actions/checkout@v5
        with:
          # .ci/old_programs.py reads an earlier commit.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Prepare
        run: |
          # The tests' user namespaces cannot write to a folder that the runner's user owns.
          chown root: "$HOME"
          git config --global --add safe.directory '*'
          rustup component add clippy rustfmt
          rustup target add aarch64-unknown-linux-gnu
          tests/need python3-dev python3-venv
      - if: matrix.job == 'tests'
        run: .ci/run
      - if: matrix.job == 'release'
        run: release/build && release/check
      - if: matrix.job == 'release'
        uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist

  others:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: macOS, runner: macos-15 }
          - { name: Windows with MSVC, runner: windows-2025 }
    env:
      CARGO_PROFILE_DEV_DEBUG: "false"
      ZESTMQ_TEST_PYTHON: python
    steps:
      # Tests compare files byte for byte, and the licences are links.
      - run: git config --global core.autocrlf false && git config --global core.symlinks true
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install the peers
        run: |
          python -m pip install --requirement tests/requirements.txt
          if [ "$RUNNER_OS" = macOS ]; then
            brew install openssl@3 postgresql@17 socat
            printf '%s/bin\n' "$(brew --prefix openssl@3)" "$(brew --prefix postgresql@17)" >>"$GITHUB_PATH"
          fi
      - name: Rust
        run: cargo test --locked --no-fail-fast --workspace --exclude zestmq-benches --exclude zestmq-python
      - name: The zeromq crate's drop-in
        if: ${{ !cancelled() }}
        run: cargo test --manifest-path compat/zeromq/Cargo.toml --target-dir target
      - name: The C library
        if: ${{ !cancelled() }}
        run: |
          compat/libzmq/install prefix
          cmake -S compat/libzmq/tests/programs -B programs -DCMAKE_PREFIX_PATH="$PWD/prefix"
          cmake --build programs
          PATH=$PWD/prefix/bin:$PWD/programs:$PWD/programs/Debug:$PATH
          tour
          tour-static
      - name: Python
        if: ${{ !cancelled() }}
        env:
          PYZMQ_BACKEND: zestmq
        run: |
          python -m pip install ./compat/python --requirement compat/python/tests/requirements.txt
          python -m pytest compat/python/tests

  advisories:
    name: Advisories
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          arguments: --workspace --locked
          command: check advisories
