# This workflow has been checked with actionlint, but has never run. docs/testing.md says what to expect of it.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup default 1.95
      - name: Install the GNU programs that the tools' tests call
        if: runner.os == 'macOS'
        run: |
          brew install bash coreutils gnu-sed grep
          for formula in coreutils gnu-sed grep; do
            echo "$(brew --prefix "$formula")/libexec/gnubin" >> "$GITHUB_PATH"
          done
      - name: Test
        run: cargo test --workspace --no-fail-fast 2>&1 | tee "$RUNNER_TEMP/tests.log"
      - name: List the tests that were skipped or ignored
        if: always()
        run: |
          { grep -aE '^skipped: | \.\.\. ignored' "$RUNNER_TEMP/tests.log" || echo none; } |
            sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"

  everything:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The scripts install Debian's packages as root. The privileges let the tests mount filesystems on loop devices.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init --shm-size=4g
    steps:
      - uses: actions/checkout@v5
      - name: Install what the scripts take for granted
        run: |
          git config --global --add safe.directory '*'
          rustup component add clippy rustfmt
          apt-get update -qq
          apt-get install -y -qq btrfs-progs python3-dev python3-venv xfsprogs
      - run: .ci/run
