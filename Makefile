PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-agents lint bench

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	@$(BIN)/python demo/show.py

test: $(READY)
	$(BIN)/pytest -q -n 3

# The real clients, from npm, against a mock model. They run in a network namespace that has only loopback.
AGENTS ?= .agents
CLIENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 cline@3.0.76 \
	@github/copilot@1.0.102

$(AGENTS)/node_modules:
	npm install --prefix $(AGENTS) --ignore-scripts --no-audit --no-fund --no-package-lock $(CLIENTS)

test-agents: $(READY) $(AGENTS)/node_modules
	SANDHOST_TEST_AGENTS=$(abspath $(AGENTS)) unshare --net --map-root-user \
		sh -c 'ip link set lo up && $(BIN)/pytest -v -n 2 tests/clients'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m benchmarks
