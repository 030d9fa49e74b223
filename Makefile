PYTHON ?= python3
BIN := .venv/bin
DEMO_HOME := $(CURDIR)/build/demo-home

# Compiling every installed module would take longer than compiling those that are imported, once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest test-newest lint view

.venv/installed: setup.py pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: .venv/installed
	TIDEMILL_HOME="$(DEMO_HOME)" $(BIN)/tidemill ingest examples/files
	TIDEMILL_HOME="$(DEMO_HOME)" $(BIN)/tidemill search "when is high tide" --limit 3

test: .venv/installed view
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# The two ends of what pyproject.toml allows, each in an environment of several GB. They need uv.
# The test tools are chosen last, so that they move nothing of the product's. TESTS narrows the run.
test-lowest: RESOLUTION := lowest-direct
test-newest: RESOLUTION := highest
test-lowest test-newest:
	uv venv --clear --python $(PYTHON) build/$@
	uv pip compile --quiet --python build/$@ --resolution $(RESOLUTION) --only-binary :all: pyproject.toml \
		$(addprefix --extra ,servers speech tracing) --output-file build/$@/versions.txt
	uv pip install --quiet --python build/$@ --requirement build/$@/versions.txt \
		--override build/$@/versions.txt --editable '.[dev]'
	build/$@/bin/pytest $(TESTS)

lint: .venv/installed view
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/view $(BIN)/lint-imports

# Editors, mypy and import-linter cannot follow the folder-to-package mapping, so they read this view of it.
view:
	mkdir -p build/view/tidemill
	find build/view/tidemill -type l ! -exec test -e {} \; -delete
	for path in app/* tasks workers migrations; do ln -sfn ../../../$$path build/view/tidemill/$${path##*/}; done
