PYTHON ?= python3
BIN := .venv/bin
NODE := tests/export/node
# freshctr sets this itself, but tests and benchmarks also start ONNX Runtime without it.
export ORT_DISABLE_TELEMETRY := 1

.PHONY: test lint demo bench

test: lint $(NODE)/node_modules
	$(BIN)/pytest -q -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/installed
	$(BIN)/freshctr demo

bench: .venv/installed
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt -e .
	touch $@

# Without npm, the tests of the exported graph in Node.js are skipped.
$(NODE)/node_modules: $(NODE)/package.json
	if command -v npm >/dev/null; then npm install --silent --prefix $(NODE) && touch $@; fi
