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
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      # The runner has no real eye images, so the log lists the checks that were skipped.
      - run: .ci/run

  # Inputs, recognition and stored files. Other test files need POSIX signals, modes or resource limits.
  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install uv
      - run: uv pip install --system --constraint constraints.txt --editable . --group dev --group cpu
      - run: keras-iris demo --out "$RUNNER_TEMP/demo"
      - run: >-
          python -m pytest -rfEs
          tests/test_images.py
          tests/test_image_sources.py
          tests/test_iso_record.py
          tests/end_to_end/test_file_formats.py
          tests/utils/test_paths.py
          tests/utils/test_cgroups.py
          tests/utils/test_simd.py
          tests/cli/test_shell.py
          tests/segmentation/test_segmenter.py
          tests/encoding/test_encoding.py
          tests/matching/test_matching.py
          tests/index/test_index.py
          tests/end_to_end/test_stored.py
          tests/networks/test_networks.py
