PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-agents lint bench soak fuzz

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	@$(BIN)/python demo/show.py

test: $(READY)
	$(BIN)/pytest -q -n 3

# The real clients, from npm, against a mock model. They run in a network namespace that has only loopback.
# Qwen Code asks for Node 22.
AGENTS ?= .agents
CLIENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 cline@3.0.76 \
	@github/copilot@1.0.102 opencode-ai@1.19.5 @qwen-code/qwen-code@0.24.4 @mariozechner/pi-coding-agent@0.73.1

$(AGENTS)/node_modules: Makefile
	npm install --prefix $(AGENTS) --ignore-scripts --no-audit --no-fund --no-package-lock $(CLIENTS)
	touch $@

test-agents: $(READY) $(AGENTS)/node_modules
	SANDHOST_TEST_AGENTS=$(abspath $(AGENTS)) benchmarks/isolated $(BIN)/pytest -v -n 2 tests/clients

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The other guards, and OPA. This needs npm and micromamba, and running them needs jq and wrk.
PEERS ?= .peers

$(PEERS)/ready:
	$(PYTHON) -m venv $(PEERS)/hol-guard && $(PEERS)/hol-guard/bin/pip install --quiet hol-guard==3.57.0
	$(PYTHON) -m venv $(PEERS)/guards && $(PEERS)/guards/bin/pip install --quiet seatbelt-guard==0.1.5 nah==0.11.0
	npm install --prefix $(PEERS) --ignore-scripts --no-audit --no-fund --no-package-lock cc-safety-net@2.4.5
	micromamba create --quiet --yes --prefix $(abspath $(PEERS))/opa --channel conda-forge opa=1.17.0
	touch $@

# ONLY names some of the sections of docs/performance.md.
bench: $(READY) $(PEERS)/ready $(AGENTS)/node_modules
	AGENTS=$(AGENTS) PEERS=$(PEERS) benchmarks/isolated $(BIN)/python -m benchmarks $(ONLY)

soak: $(READY)
	benchmarks/isolated $(BIN)/python -m benchmarks.soak

FUZZ_SECONDS ?= 120

fuzz: $(READY)
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.fuzz $(ONLY) -max_total_time=$(FUZZ_SECONDS)
