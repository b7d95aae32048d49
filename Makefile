# Needs only Python 3.11+ and make. Each target does its own set-up.

PYTHON ?= python3
# More than the cores, because most tests wait on other processes.
TEST_WORKERS ?= 4

BIN := .venv/bin
PLAIN := .venv/.installed
DEV := .venv/.installed-dev
# The gateways are large, and have dependencies of their own, so they stay out of .venv.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/turnwatch
LITELLM_VERSION ?= 1.108.36
LITELLM := $(CACHE)/litellm-$(LITELLM_VERSION)
PORTKEY_VERSION ?= 1.15.2
PORTKEY := $(CACHE)/portkey-$(PORTKEY_VERSION)
CHECK_PYTHON := import sys; sys.version_info >= (3, 11) or sys.exit("Turnwatch needs Python 3.11 or later, \
but %s is %d.%d. %s" % (sys.executable, sys.version_info[0], sys.version_info[1], sys.argv[1]))

.PHONY: help demo test test-litellm test-portkey lint services services-stop schemas bench chaos
# Two pips at once would damage .venv.
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1|\2/p' Makefile | awk -F'|' '{ printf "%-20s%s\n", $$1, $$2 }'

demo: $(PLAIN) ## Score the bundled example sessions, and serve the console
	$(BIN)/turnwatch demo

test: $(DEV) ## Run the tests, on real Kafka and Redis
	$(BIN)/pytest -n $(TEST_WORKERS) --dist worksteal $(ARGS)

test-litellm: $(DEV) $(LITELLM)/.installed ## Test against the real LiteLLM proxy
	TEST_LITELLM=$(LITELLM)/bin/litellm $(BIN)/pytest tests/gateways/real_litellm.py $(ARGS)

test-portkey: $(DEV) $(PORTKEY)/.installed ## Test against Portkey's gateway, which needs Node.js
	TEST_PORTKEY=$(PORTKEY)/node_modules/.bin/gateway $(BIN)/pytest tests/gateways/real_portkey.py $(ARGS)

lint: $(DEV) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy -p deploy.local
	$(BIN)/lint-imports

services: $(DEV) ## Start Kafka and Redis on loopback, and write .services/env
	@$(BIN)/python -m deploy.local start

services-stop: ## Stop them, and keep their data
	@if [ -d .services ]; then $(BIN)/python -m deploy.local stop; else echo "No services were started."; fi

schemas: $(PLAIN) ## Regenerate schemas/ from the models
	$(BIN)/python -m stream_app.model.schemas schemas

bench: $(DEV) ## Run the benchmarks
	$(BIN)/python -m benchmarks.run $(ARGS)

chaos: $(DEV) ## Drive workers through faults, and check the outcome
	$(BIN)/python -m tests.chaos.run $(ARGS)

# pip is the last thing that venv writes, so a half-made .venv is made again.
$(BIN)/pip:
	@command -v $(PYTHON) >/dev/null || { echo "There is no $(PYTHON). Install Python 3.11 or later." >&2; exit 1; }
	@$(PYTHON) -c '$(CHECK_PYTHON)' "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"
	$(PYTHON) -m venv .venv

$(PLAIN): pyproject.toml | $(BIN)/pip
	@$(BIN)/python -c '$(CHECK_PYTHON)' "Delete .venv and try again."
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(DEV): pyproject.toml | $(BIN)/pip
	@$(BIN)/python -c '$(CHECK_PYTHON)' "Delete .venv and try again."
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $(PLAIN) $@

$(LITELLM)/.installed: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LITELLM)
	$(BIN)/uv pip install --quiet --python $(LITELLM) 'litellm[proxy]==$(LITELLM_VERSION)'
	@touch $@

$(PORTKEY)/.installed:
	npm install --silent --ignore-scripts --prefix $(PORTKEY) @portkey-ai/gateway@$(PORTKEY_VERSION)
	@touch $@
