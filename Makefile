PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test install

demo: install
	$(BIN)/macn demo

test: install .venv/.server-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

install: .venv/.installed

.venv/.server-installed: .venv/.installed
	$(BIN)/macn install-server
	touch $@

.venv/.installed: pyproject.toml requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --editable '.[cucim]' || echo "cuCIM can't be installed here; OpenSlide will read the slides."
	touch $@
