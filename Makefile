PYTHON ?= python3
BIN := .venv/bin
RUNTIME := .venv/.runtime-installed
DEV := .venv/.dev-installed
FRAMEWORKS := .tools/frameworks

.PHONY: generate run demo test lint bench pins frameworks

run: $(RUNTIME)
	$(BIN)/cachewatch serve $(ARGS)

demo: $(RUNTIME)
	$(BIN)/cachewatch demo $(ARGS)

test: $(DEV)
	$(BIN)/pytest -q -n 3 $(ARGS)

# Installs the libraries that tests/frameworks runs.
frameworks: $(FRAMEWORKS)/.installed

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(DEV)
	$(BIN)/python -m tests.benchmarks $(ARGS)

# Rewrites the dashboard, the alert rules and their tables in docs/ from config/generate/.
generate: $(DEV)
	$(BIN)/python -m config.generate

# Needs uv. Rewrites the pinned versions after a change to pyproject.toml.
pins:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra postgres \
		-o requirements.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev \
		--extra postgres -c requirements.txt -o requirements-dev.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --group frameworks \
		-o requirements-frameworks.txt

$(RUNTIME): pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt -e .
	touch $@

$(DEV): $(RUNTIME) requirements-dev.txt
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@

# The tests import a small part of these packages, so compiling them all would be wasted time.
$(FRAMEWORKS)/.installed: requirements-frameworks.txt
	$(PYTHON) -m venv $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/pip install -q --no-compile --no-deps -r requirements-frameworks.txt
	touch $@
