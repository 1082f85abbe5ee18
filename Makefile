PYTHON ?= python3
VENV ?= .venv
BIN ?= $(abspath $(VENV))/bin
PYTEST_ARGS ?= -n 2
PEERS = $(if $(shell command -v nvidia-smi),peers-gpu,peers)

.PHONY: demo test dev lint types benchmarks timings

demo: $(VENV)/.base  ## Score the built-in baselines on the demo data
	$(BIN)/plumbench bench

test: $(VENV)/.test  ## Tests that need torch, Ray or ONNX skip until `make dev` has run
	$(BIN)/python -m pytest tests $(PYTEST_ARGS)

dev: $(VENV)/.dev

$(VENV)/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(VENV)/bin/python
	@echo "Installing into $(VENV), which takes about a minute."
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.dev: pyproject.toml | $(VENV)/bin/python
	@echo "Installing into $(VENV), which takes a few minutes."
	$(BIN)/python -m pip install --quiet --editable ".[$(subst .,,$(@F))]"
	touch $@ $(VENV)/.test $(VENV)/.base

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy and import-linter cannot follow the mapping of top-level folders, so they read an installed copy.
types:
	rm -rf build
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target build/installed .
	cd build/installed && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p plumbench
	cd build/installed && $(BIN)/lint-imports --no-cache ../../pyproject.toml

benchmarks: $(VENV)/.dev  ## NAMES="depth store" runs some; PLUMBENCH_REAL_DATA must be set
	$(BIN)/tox -e $(PEERS)
	PLUMBENCH_PEER_PYTHON=$(abspath .tox/$(PEERS)/bin/python) $(BIN)/python -m benchmarks $(NAMES)

timings: $(VENV)/.dev  ## Every task beside its floor, in about 15 minutes
	mkdir -p build
	$(BIN)/python -m benchmarks tasks > build/timings.md
	mv build/timings.md docs/timings.md

include docker/docker.mk
