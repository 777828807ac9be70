# Every target sets up what it needs: uv, Python 3.12 or later, and the locked packages.

BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test quick lowest faults lint docs notebooks benchmarks

demo: $(READY)
	$(BIN)/bayes-decontam demo

test: $(READY)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The tests that do not sample, save a result or start a program.
quick: $(READY)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --quick

lowest: $(READY)
	scripts/lowest --numprocesses 2 --dist loadfile

faults: $(READY)
	BAYES_DECONTAM_CACHE=$(CURDIR)/.model_cache $(BIN)/python scripts/faults

lint: $(READY) node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

docs: $(READY)
	$(BIN)/mkdocs build --strict

# Runs the notebooks, and stores their outputs in them.
notebooks: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter-execute --inplace --timeout 900 notebooks/*.ipynb

# make benchmarks DATA=folder [TOPICS="speed accuracy"]
benchmarks:
	scripts/install --group benchmark
	$(BIN)/python -m benchmarks $(TOPICS) --data "$(DATA)"

$(READY): pyproject.toml uv.lock
	scripts/install
	touch $@

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund
