PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test test-slow test-model test-newest lint style types bench clean

demo: $(VENV)/.base
	@$(BIN)/planact run scenarios/demo.yaml
	@printf '%s\n' '' 'Every step of that run:  $(VENV)/bin/planact show last' '' 'Your own goal, on OpenAI or on Ollama:' \
	  '  OPENAI_API_KEY=... $(VENV)/bin/planact run "Which month was worst?" --data samples/sales.csv --model gpt-6.1-terra' \
	  '  $(VENV)/bin/planact run "Which month was worst?" --data samples/sales.csv --model ollama:qwen3'

test: SELECTED := not slow and not real_model
test-slow: SELECTED := slow
# Hundreds of tests start a Python, which would compile the source each time where it may not save bytecode.
test test-slow: $(VENV)/.dev
	@$(BIN)/python -m compileall -q core planner roles reflection orchestrator
	$(BIN)/pytest -q -n 3 --dist worksteal -m "$(SELECTED)"

test-model: $(VENV)/.dev
	$(BIN)/pytest -q -m real_model

# A user's install has no constraints.txt, and so gets whatever the readers' and the models' libraries last released.
NEWEST := .venv-newest
NEWEST_TESTS := tests/documents tests/tables tests/models $(wildcard $(addprefix tests/roles/builtin/test_,data*.py researcher.py web.py))
test-newest:
	$(PYTHON) -m venv --clear $(NEWEST)
	$(NEWEST)/bin/pip install -q --no-compile -e '.[dev]'
	@echo "Other than in constraints.txt:" $$($(NEWEST)/bin/pip freeze --exclude-editable | grep -vixFf constraints.txt)
	$(NEWEST)/bin/pytest -q -n 3 --dist worksteal -m "not real_model" $(NEWEST_TESTS)

lint: style types

style: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy and import-linter need the layers laid out as the one package that the wheel installs.
types: $(VENV)/.dev
	@tree=$$(mktemp -d) && trap 'rm -rf $$tree' EXIT && cp -Rp orchestrator $$tree/planact && \
	cp -Rp reflection planner roles core $$tree/planact && cd $$tree && \
	$(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache -p planact && \
	$(BIN)/lint-imports --no-logo --no-cache $(CURDIR)/pyproject.toml

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks

clean:
	rm -rf $(VENV) $(NEWEST) build *.egg-info .mypy_cache .pytest_cache .ruff_cache

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@ $(VENV)/.base
