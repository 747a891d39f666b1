# Each step is a nox session that also runs locally. See docs/ci.md.
name: matrix

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: python -m pip install nox
      - run: nox -s lint tests peers
        env: {PIP_EXTRA_INDEX_URL: "https://download.pytorch.org/whl/cpu"}

  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix: {shard: [1, 2, 3]}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.13"}
      - run: python -m pip install nox
      - run: nox -s matrix -- --shard ${{ matrix.shard }}/${{ strategy.job-total }}
        continue-on-error: true # `report` gives the verdict, against the baseline
      - uses: actions/upload-artifact@v4
        with:
          name: part-cpu-${{ matrix.shard }}
          path: reports/results.json
          if-no-files-found: error

  gpu:
    # Set the variable GPU_RUNNER to your runner's label. No fork's pull request runs here.
    if: >-
      vars.GPU_RUNNER != '' && (github.event_name != 'pull_request'
      || github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: python -m pip install nox ".[cuda13,bfloat16]"
      - run: nox -s gpu -- --require cuda
        continue-on-error: true
      - uses: actions/upload-artifact@v4
        with:
          name: part-gpu
          path: reports/results.json
          if-no-files-found: error

  report:
    needs: [cpu, gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.13"}
      - uses: actions/download-artifact@v4
        with: {pattern: part-*, path: parts}
      - uses: actions/cache/restore@v4
        with: {path: reports/history, key: "history-${{ github.run_id }}", restore-keys: history-}
      - run: python -m pip install nox
      - run: nox -s merge -- parts/*
      - if: ${{ !cancelled() }}
        run: cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with: {path: reports/history, key: "history-${{ github.run_id }}"}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: {name: report, path: reports}

  nightly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.13"}
      - run: python -m pip install nox
      - run: nox -s nightly
      - if: ${{ !cancelled() }}
        run: cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: {name: nightly-report, path: reports}
