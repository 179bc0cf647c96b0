PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
# The tests start many interpreters, so bytecode is cached even where the environment turns that off.
# tests/conftest.py chooses the number of workers and the order of the files.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: run install test test-bounds proof lint

run: install
	$(BIN)/vicino serve --demo $(ARGS)

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	$(PYTEST) $(ARGS)

# Numba checks no index unless asked, so the suites that drive the kernels run once more with the checks on.
test-bounds: $(VENV)/.installed-dev
	NUMBA_BOUNDSCHECK=1 $(PYTEST) tests/indexes tests/search/test_neighbors.py

# Three files outside tests/proofs have long forms too.
proof: test-bounds
	VICINO_PROOF=long $(BIN)/pytest -s tests/proofs tests/indexes/test_bounds.py tests/indexes/test_recall_claims.py \
		tests/cluster/test_shards.py $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Vicino needs Python 3.11 or newer: run make PYTHON=python3.11")'
	@command -v $(firstword $(CXX)) >/dev/null || { echo "hnswlib needs a C++ compiler: run 'sudo apt install g++ python3-dev', or 'xcode-select --install' on macOS" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	@echo "Compiling the search kernels for this CPU, once (a minute or two)"
	@$(BIN)/python -c 'import vicino.api.app'
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(PIP) --editable '.[dev]'
	@touch $@
