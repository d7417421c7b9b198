PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test bench

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/evalgap demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# The benchmarks read public labelled data from DATA; docs/benchmarks.md lists the files.
DATA ?= ../shared/data
PEERS_PYTHON ?= python3.12
PEERS := .venv-peers/bin/python

.venv-peers/.installed: benchmarks/peers.txt
	$(PEERS_PYTHON) -m venv .venv-peers
	$(PEERS) -m pip install --quiet --disable-pip-version-check -r benchmarks/peers.txt
	touch $@

bench: .venv/.installed-dev .venv-peers/.installed
	$(BIN)/python benchmarks/labels.py $(DATA) $(PEERS)
	$(BIN)/python benchmarks/label_ideas.py $(DATA)
	$(BIN)/python benchmarks/miss_rates.py $(DATA)
	$(BIN)/python benchmarks/speed.py $(PEERS)
	$(BIN)/python benchmarks/scale.py
