PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
OLDEST := build/oldest
INSTALL_OLDEST := $(OLDEST)/uv/bin/uv pip install --python $(OLDEST)/env/bin/python
TESTS ?= --numprocesses 2 --dist worksteal

.PHONY: demo kernels test test-oldest check docs docs-figures bench-env

demo: .venv/run.done
	mkdir -p build
	$(BIN)/uelm fit examples/sensors.csv --target yield -o build/sensors.uelm
	$(BIN)/uelm predict build/sensors.uelm examples/today.csv --interval 0.9 --suggest

# Compiles the kernels once, which each worker of the tests would otherwise do.
kernels: .venv/dev.done
	$(BIN)/uelm warmup

# Two workers fill two cores, so each gets one thread unless a test asks for more.
test: kernels
	LOKY_MAX_CPU_COUNT=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

# The package and its extras at their lowest declared versions, and then the newest test tools.
test-oldest: $(OLDEST)/done
	$(OLDEST)/env/bin/uelm warmup
	$(OLDEST)/env/bin/pytest $(TESTS)

$(OLDEST)/done: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)/uv
	$(OLDEST)/uv/bin/python -m pip install --quiet uv
	$(PYTHON) -m venv --clear --without-pip $(OLDEST)/env
	$(INSTALL_OLDEST) --resolution lowest-direct --editable ".[dask,shap,stats]"
	$(INSTALL_OLDEST) hypothesis openpyxl pytest pytest-xdist selenium statsmodels
	touch $@

check: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# From scratch, since a page that Sphinx has cached no longer warns of its broken links.
docs: .venv/docs.done
	rm -rf build/docs docs/reference/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo "Open build/docs/index.html"

docs-figures: .venv/dev.done
	$(BIN)/python -m tests.manual $(PAGES)

bench-env: .venv/bench.done

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for the plain install ("run"), and one for each extra.
.venv/%.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) "$(if $(filter run,$*),.,.[$*])"
	$(BIN)/python -m compileall -q src
	touch $@
