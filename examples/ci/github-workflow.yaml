# Copy this to .github/workflows/, and set the repository variable BATCHML_SOURCE to a git URL of
# this package, as pip takes it.
name: gangs
on: [pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$SOURCE"
        env:
          SOURCE: ${{ vars.BATCHML_SOURCE }}
      # Jobs and the cluster that they run on go into one run.
      - run: batchml check cluster/ jobs/ --strict --format github
