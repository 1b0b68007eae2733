name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    container: python:3.12
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # With CI unset, the tests that need ../shared's texts and tokenizers are skipped.
      - run: env -u CI .ci/run
