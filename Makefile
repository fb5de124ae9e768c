# `make` pre-trains a team. `make test` runs every check. Both first set up .venv.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Only what is imported gets compiled, once.
PIP := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test pytest lint benchmarks

run: .venv/installed
	$(BIN)/rllib example run secret_room/trpe_mixture

test: .venv/installed
	$(MAKE) --no-print-directory --jobs=2 lint pytest

pytest: .venv/installed
	$(BIN)/pytest --numprocesses=2 --dist=worksteal

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/installed
	$(PIP) --editable '.[benchmarks]'

.venv/installed: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch $@
