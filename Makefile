# Each target does its own set-up, given Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# The tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

.PHONY: demo test lint docs bench

demo: .venv/has-core
	@$(BIN)/toolcrib demo

# Tests that need PostgreSQL, Redis, Chromium, Node and the like skip without them, except in CI.
# Many wait for servers and timeouts, so three workers keep two cores busy.
test: .venv/has-dev
	@.ci/upstreams && .ci/conformance && .ci/agents || { echo "Some test servers could not be installed."; test -z "$$CI"; }
	$(BIN)/pytest -n 3 --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python .ci/wording.py

# A broken link or anchor fails the build. To read the site: python -m http.server --directory site
docs: .venv/has-docs
	$(BIN)/zensical build

bench: .venv/has-dev
	$(INSTALL) --group bench
	$(BIN)/python benchmarks/calls.py
	$(BIN)/python benchmarks/startup.py

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "toolcrib needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/has-core: $(BIN)/uv pyproject.toml constraints.txt
	$(INSTALL) --editable .
	@touch $@

.venv/has-docs: $(BIN)/uv pyproject.toml constraints.txt
	$(INSTALL) --group docs
	@touch $@

.venv/has-dev: $(BIN)/uv pyproject.toml constraints.txt
	$(INSTALL) --compile-bytecode --editable '.[all]' --group dev
	@touch $@
