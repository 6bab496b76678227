PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
SOURCES := pyproject.toml constraints.txt

.PHONY: run test lint matrix benchmark

run: .venv/default-targets
	$(BIN)/conformance run

test: .venv/everything
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --quiet

# mypy cannot follow the mapping of adapters/, cases/ and reports/, so it reads a built tree.
lint: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/typed .
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p conformance

matrix: .venv/everything
	$(BIN)/pytest -m matrix

benchmark: .venv/everything
	$(BIN)/python benchmarks/kernels.py
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/scale.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/default-targets: $(SOURCES) | $(BIN)/python
	$(INSTALL) ".[tensorflow,onnxruntime]"
	touch $@

.venv/everything: $(SOURCES) | $(BIN)/python
	$(INSTALL) ".[all,dev]"
	touch $@ .venv/default-targets
