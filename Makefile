PYTHON ?= $(shell for name in python3.15 python3; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null && { echo $$name; break; }; done)
VENV ?= .venv
BIN = $(VENV)/bin

# The plugin's tests need Scipion, and so a Python of its own: 3.8 is what its installer makes.
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
SCIPION_VERSION ?= 3.8
SCIPION = .scipion/python$(SCIPION_VERSION)

.PHONY: install scipion demo test test-engine test-scipion lint benchmark study docs

install: $(VENV)/installed

$(VENV)/installed: setup.py
	@test -n "$(PYTHON)" || { echo "simplerobust needs Python 3.15." >&2; exit 1; }
	$(BIN)/python -c 'import pip, sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || \
		$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

scipion: $(SCIPION)/installed

$(SCIPION)/installed: setup.py
	@test -n "$(CONDA)" || { echo "Scipion's Python comes from conda, mamba or micromamba: install one." >&2; exit 1; }
	test -x $(SCIPION)/bin/python || "$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/$(SCIPION)" \
		--override-channels --channel conda-forge python=$(SCIPION_VERSION) pip
	$(SCIPION)/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/simplerobust demo --output runs/demo --overwrite

test: test-engine test-scipion

test-engine: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

ifeq ($(CONDA)$(CI),)
test-scipion:
	@echo "Skipped the Scipion plugin's tests: they need conda, mamba or micromamba, to get Scipion's Python."
else
test-scipion: install scipion
	SIMPLEROBUST_HOME="$(abspath $(VENV))" $(SCIPION)/bin/python -m pytest simplerobust/tests/scipion \
		--numprocesses 2 --dist loadscope
endif

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install scipion
	BENCHMARK_SCIPION="$(CURDIR)/$(SCIPION)/bin/python" $(BIN)/python -m benchmarks $(ARGS)

study: install
	$(BIN)/python -m benchmarks.study $(ARGS)

docs: install
	$(BIN)/python docs/make_settings.py > docs/settings.rst
	$(BIN)/python -m simplerobust.cli.scipion.description > simplerobust/launcher/settings.json
