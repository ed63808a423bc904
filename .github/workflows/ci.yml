name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: bash .ci/run
        env:
          UV_TORCH_BACKEND: cpu
      - if: always() && hashFiles('runs/ci/*/check.md') != ''
        run: cat runs/ci/*/check.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: sample-runs
          path: runs/ci
  slow:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install "nox[uv]" && nox --default-venv-backend uv -s slow
        env:
          UV_TORCH_BACKEND: cpu
          UV_CONSTRAINT: .ci/constraints.txt
