PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-install lint bench

demo: .venv/.core
	$(BIN)/abstain demo

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile -q -rs

test-install:
	PYTHON=$(PYTHON) .ci/install

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "abstain needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	@echo "Installing abstain into .venv: a minute or two."
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	@echo "Installing every extra into .venv: about 7 GB, and several minutes."
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@touch $@ .venv/.core
