PYTHON ?= python3
BIN := .venv/bin
RUNTIME := .venv/.runtime-installed
DEV := .venv/.dev-installed

.PHONY: generate run demo test lint bench pins

run: $(RUNTIME)
	$(BIN)/cachewatch serve $(ARGS)

demo: $(RUNTIME)
	$(BIN)/cachewatch demo $(ARGS)

test: $(DEV)
	$(BIN)/pytest -q -n 3 $(ARGS)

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
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev \
		-c requirements.txt -o requirements-dev.txt

$(RUNTIME): pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt -e .
	touch $@

$(DEV): $(RUNTIME) requirements-dev.txt
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@
