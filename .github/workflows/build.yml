name: Build

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-14]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup update stable
      - if: matrix.os == 'ubuntu-22.04'
        run: make lint
      - run: make test test_versions dist
      - run: make test_recorder
      - uses: actions/upload-artifact@v4
        with:
          name: tensor_trace-${{ matrix.os }}
          path: |
            build/release/tensor_trace.duckdb_extension
            build/dist/*.whl
