PYTHON ?= python3
BIN := .venv/bin
# Tests start the operator and the command hundreds of times, and each would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test matrix lint generate lock

demo: .venv/installed
	@$(BIN)/mpiflow demo $(DEMO_FLAGS)

test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile

matrix: .venv/installed
	@$(BIN)/python -m tests.pods.matrix $(MATRIX_FLAGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/installed
	$(BIN)/python deploy/generate.py

lock: .venv/installed
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml --output-file constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt --group dev --editable '.[sweeps]'
	touch $@
