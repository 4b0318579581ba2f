name: batchml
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
      - run: pip install -r requirements.txt
      - run: batchml check --strict --stack dev --format github
  # The stack and its jobs on the real controllers. It needs no AWS account.
  rehearse:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - uses: actions/cache@v4
        with:
          path: ~/.cache/batchml
          key: batchml-$${{ hashFiles('requirements.txt') }}
      - run: pip install -r requirements.txt
      - run: batchml rehearse --stack dev
