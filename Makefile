# Each target sets up what it needs, given Python 3.11+ and GNU make 3.81+.
# ARGS goes to the command: make run ARGS="-n 4", make test ARGS="-k store".

PYTHON ?= python3
CONFIG ?= sample_configs/quickstart.toml
WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(6, (os.cpu_count() or 2) + 1))")

VENV := .venv
BIN := $(VENV)/bin
WITH_UV = uv="$$($(PYTHON) scripts/find_uv.py)" && "$$uv"
INSTALL = $(WITH_UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraints constraints.txt
RESOLVE = $(WITH_UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS)

# With it, each of pytest's workers would compile vftui and the tests again in every run.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run bench test test-real lint screenshots constraints
.NOTPARALLEL:

run: $(VENV)/.has-local
	@$(BIN)/vftui run $(CONFIG) $(ARGS)

test: $(VENV)/.has-dev
	$(BIN)/pytest -m "not long" -n $(WORKERS) --dist worksteal $(ARGS)

# Tests with the local model run one at a time: its threads spin, and slow down badly when they share a core.
test-real: $(VENV)/.has-dev $(VENV)/.has-all
	$(BIN)/pytest -m long -n $(WORKERS) --dist worksteal $(ARGS)
	$(BIN)/pytest tests/real -m "not model" -n 3 --dist worksteal $(ARGS)
	$(BIN)/pytest tests/real -m model $(ARGS)

# Takes about 35 minutes, and wants an idle machine. The comparison needs root, for a network namespace.
bench: $(VENV)/.has-dev $(VENV)/.has-all
	$(BIN)/python -m benchmarks.side_by_side
	$(BIN)/python -m benchmarks.limits
	$(BIN)/python -m benchmarks.large_rows
	$(BIN)/python -m benchmarks.app
	$(BIN)/python -m benchmarks.million

lint: $(VENV)/.has-dev $(VENV)/.has-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The README's pictures, from a real run of the shell agent against a scripted endpoint. It needs bubblewrap.
screenshots: $(VENV)/.has-dev
	$(BIN)/python -m scripts.screenshots

# Keeps the pins that still fit. To move them all: make constraints ARGS=--upgrade
constraints:
	$(RESOLVE) pyproject.toml --all-extras --group dev --output-file constraints.txt
	$(RESOLVE) scripts/inspect_requirements.txt --output-file vftui/tasksets/inspect/constraints.txt
	for each in tests/real/constraints/*.in; do $(RESOLVE) $$each --output-file $${each%.in}.txt || exit; done

# What only the real counterparts' tests and mypy need.
$(VENV)/.has-all: pyproject.toml constraints.txt | $(VENV)/.has-dev
	@echo "Installing the rest of vftui's extras in $(VENV)" >&2
	@$(INSTALL) --editable '.[local,ray]'
	@touch $@

$(VENV)/.has-local: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	@echo "Installing vftui and its local model runner in $(VENV)" >&2
	@$(INSTALL) --editable '.[local]'
	@touch $@

$(VENV)/.has-dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	@echo "Installing vftui and its test tools in $(VENV)" >&2
	@$(INSTALL) --editable '.[math,data,train,gepa]' --group dev
	@touch $@

# Where $(PYTHON) is too old, as macOS's own is, uv looks for a newer one. --seed adds pip, for further extras.
$(VENV)/pyvenv.cfg:
	@$(WITH_UV) venv --quiet --seed --allow-existing $(VENV) --python \
		"$$($(PYTHON) -c "import sys; print(sys.executable if sys.version_info >= (3, 11) else '>=3.11')")"
