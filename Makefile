# `make run` and `make test` each do all their set-up from a fresh clone.

PORT ?= 8000
PYTHON ?= $(firstword $(foreach name,python3 python3.13 python3.12 python3.11,$(shell \
	$(name) -c 'import sys; assert sys.version_info >= (3, 11); print("$(name)")' 2>/dev/null)))
export EMSERVICE_DATA_DIR ?= $(CURDIR)/.data
# The test tools have many modules. Python compiles the few that are used at their first import, and keeps them.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: run test test-all lint constraints redis

run: $(if $(EMSERVICE_REDIS_URL),,redis) .venv/.compiled
	@exec $(BIN)/emservice serve --example --port $(PORT)

# In the order of their folders, so that the slow acceptance tests start first.
test: redis .venv/.test-tools .venv/.compiled
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(PYTEST_FLAGS)

test-all:
	$(MAKE) test PYTEST_FLAGS="-m '' $(PYTEST_FLAGS)"

lint: .venv/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pin the newest versions that pyproject.toml allows, from an environment made for the purpose.
constraints:
	$(PYTHON) -m venv --clear build/newest
	build/newest/bin/python -m pip install --quiet '.[test]'
	build/newest/bin/python -m pip freeze --exclude emservice > constraints.txt

$(BIN)/python:
	$(or $(PYTHON),$(error Python 3.11 or later is needed. Install it, or pass PYTHON=/path/to/python)) -m venv .venv \
		|| { rm -rf .venv; exit 1; }

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.test-tools: .venv/.installed
	$(INSTALL) --no-compile -e '.[test]'
	@touch $@

.venv/.compiled: .venv/.installed $(shell find emcore -name '*.py')
	@echo "Compiling the kernels. This can take a minute or two, once."
	$(BIN)/python -m compileall -q emcore emservice service worker
	$(BIN)/python -c 'import emcore; emcore.warm_up()'
	@touch $@

redis:
	@has() { command -v "$$1" >/dev/null; }; \
	if has redis-server || has valkey-server; then exit 0; \
	elif has brew; then install="brew install redis"; \
	elif has apt-get; then install="$(SUDO) apt-get update && $(SUDO) apt-get install -y redis-server"; \
	elif has dnf; then install="$(SUDO) dnf install -y valkey"; \
	elif has pacman; then install="$(SUDO) pacman -S --noconfirm valkey"; \
	elif has apk; then install="$(SUDO) apk add redis"; \
	elif has conda; then install="conda install -y -c conda-forge redis-server"; \
	else echo "Install redis-server or valkey-server, put it on PATH, and run make again." >&2; exit 1; fi; \
	echo "Redis is not installed. Running: $$install"; sh -c "$$install"
