PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEV_INSTALLED := .venv/dev-installed

.PHONY: train test test-all lint gpu-check install

# Further overrides go in ARGS: make train ARGS="ranks=2 dataset=cora"
train: $(INSTALLED)
	$(BIN)/python src/train.py cache=miss_penalty $(ARGS)

test: $(DEV_INSTALLED)
	$(BIN)/python -m pytest -m "not exhaustive" $(ARGS)

# The quick tests and the exhaustive ones. For the latter alone: make test-all ARGS="-m exhaustive"
test-all: $(DEV_INSTALLED)
	$(BIN)/python -m pytest $(ARGS)

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It installs nothing, as a GPU machine may have no network. Without .venv it uses $(PYTHON).
gpu-check:
	PYTHONPATH=src$${PYTHONPATH:+:$$PYTHONPATH} $(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check $(ARGS)

install: $(DEV_INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

$(DEV_INSTALLED): $(INSTALLED) requirements-dev.txt
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt
	touch $@
