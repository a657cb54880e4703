PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test check bench-env

demo: .venv/run.done
	mkdir -p build
	$(BIN)/uelm fit examples/sensors.csv --target yield -o build/sensors.uelm
	$(BIN)/uelm predict build/sensors.uelm examples/today.csv --interval 0.9 --suggest

test: .venv/dev.done
	$(BIN)/pytest --numprocesses 2 --dist loadfile

check: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-env: .venv/bench.done

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for the plain install ("run"), and one for each extra.
.venv/%.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) "$(if $(filter run,$*),.,.[$*])"
	$(BIN)/python -m compileall -q src
	touch $@
