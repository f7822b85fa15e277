PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-slow lint benchmark extras generate

demo: $(VENV)/.installed
	$(BIN)/xpusim demo

test: $(VENV)/.with-test
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.with-test extras
	$(PYTEST) -m slow

# mypy needs the packages that the optional parts import.
lint: $(VENV)/.with-test $(VENV)/.with-lint extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: $(VENV)/.with-test
	$(BIN)/python -m tools.generate

benchmark: $(VENV)/.with-torch $(VENV)/.with-onnx $(VENV)/.with-peers
	$(BIN)/python -m benchmarks

# Everything that a test would otherwise skip for.
extras: $(VENV)/.with-torch $(VENV)/.with-dask $(VENV)/.with-browser $(VENV)/.with-onnx $(VENV)/.with-peers $(VENV)/.with-cc

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
