PYTHON ?= python3.14
BIN := .venv/bin
# uv is several times faster. pip follows, for sites whose mirror only pip has been told of.
install = $(BIN)/uv pip install --quiet --python $(BIN)/python $(1) || $(BIN)/python -m pip install --quiet $(1)

.PHONY: demo test install

demo: install
	$(BIN)/macn demo

test: .venv/.test-tools node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm run --silent check
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

install: .venv/.installed

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

.venv/.installed: pyproject.toml requirements.txt package-lock.json
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(call install,--editable .)
	touch $@

.venv/.test-tools: .venv/.installed
	$(call install,--editable '.[dev]')
	$(call install,--editable '.[serve]')
	$(call install,--editable '.[cucim]') || echo "cuCIM can't be installed here, so its tests will be skipped."
	$(BIN)/macn install-server
	touch $@
