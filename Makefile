# `make run` and `make test` each do all their set-up from a fresh clone.

PORT ?= 8000
PYTHON ?= $(firstword $(foreach name,python3 python3.13 python3.12 python3.11,$(shell \
	$(name) -c 'import sys; assert sys.version_info >= (3, 11); print("$(name)")' 2>/dev/null)))
export EMSERVICE_DATA_DIR ?= $(CURDIR)/.data
# Nothing is byte-compiled as it is installed. Python compiles each module at its first import, and must keep it.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
PIP_INSTALL := $(PIP) install --quiet --no-compile -c constraints.txt
# uv is several times faster, but reads none of pip's settings. So pip installs if it has an index of its own,
# or if uv fails.
install = ! $(PIP) config list | grep -q '\.index-url=' && { test -x $(BIN)/uv || $(PIP_INSTALL) uv; } \
	&& $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python -c constraints.txt $(1) \
	|| $(PIP_INSTALL) $(1)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: run test test-all lint constraints signatures redis

# The modules that are not yet imported are byte-compiled meanwhile, for later starts that may not write.
run: $(if $(EMSERVICE_REDIS_URL),,redis) .venv/.compiled
	@nice -n 19 $(BIN)/python -m compileall -qq -x /tests/ .venv/lib emcore emservice service worker >/dev/null 2>&1 &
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

# List the kernels and their argument types, by which they compile on several cores. Run it when they change.
signatures: .venv/.compiled
	$(BIN)/python -m tests.emcore.list_signatures

$(BIN)/python:
	$(or $(PYTHON),$(error Python 3.11 or later is needed. Install it, or pass PYTHON=/path/to/python)) -m venv .venv \
		|| { rm -rf .venv; exit 1; }

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the dependencies."
	@$(call install,-e .)
	@touch $@

.venv/.test-tools: .venv/.installed
	@$(call install,-e '.[test]')
	@touch $@

.venv/.compiled: .venv/.installed $(shell find emcore -name '*.py')
	@echo "Compiling the kernels. This can take a minute, once."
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
