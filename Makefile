# Bytewax has wheels for Python 3.11 and 3.12 only.
PYTHON ?= $(shell for p in python3 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null \
	&& { echo $$p; break; }; done)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
CARGO := --manifest-path scorer-rs/Cargo.toml
RUST := $(shell find scorer-rs/src -name '*.rs') scorer-rs/Cargo.toml scorer-rs/Cargo.lock

.PHONY: install demo test test-slow lint bench

install: .venv/installed

demo: .venv/installed
	@$(BIN)/recsys demo

# The tests start many short processes, in each of which NumPy's idle threads would spin.
test test-slow: export OPENBLAS_NUM_THREADS = 1

test: .venv/installed-dev
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo test --quiet $(CARGO)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --quiet -m 'not slow'

test-slow: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --quiet -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cargo fmt --check $(CARGO)
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --quiet --all-targets $(CARGO) -- -D warnings

bench: .venv/installed-dev
	$(BIN)/pytest bench/

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.11 or 3.12 is needed; name it with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt $(RUST) | $(BIN)/pip
	@echo "Installing into .venv and building the scorer; the first time takes a minute or two." >&2
	$(PIP) --editable .
	@$(BIN)/python -m compileall -q python/recsys dataflows
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt $(RUST) | $(BIN)/pip
	$(PIP) --editable '.[dev,sql,s3,spark,item2vec,text]'
	@$(BIN)/python -m compileall -q python/recsys dataflows
	@touch .venv/installed $@
