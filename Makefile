# Scipion's NumPy exists for Python 3.11 and 3.12 only.
PYTHON ?= $(shell for name in python3.12 python3.11 python3; do \
	$$name -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' 2>/dev/null \
	&& { echo $$name; break; }; done)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: install demo test lint benchmark study docs

install: $(VENV)/installed

$(VENV)/installed: setup.py
	@test -x $(BIN)/python || test -n "$(PYTHON)" || { echo "simplerobust needs Python 3.11 or 3.12." >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/simplerobust demo --output runs/demo --overwrite

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks $(ARGS)

study: install
	$(BIN)/python -m benchmarks.study $(ARGS)

docs: install
	$(BIN)/python docs/make_settings.py > docs/settings.rst
