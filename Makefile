PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LOWEST := .venv-lowest
# Prints what test-lowest installs at its lowest versions.
REQUIREMENTS = $(BIN)/python -c 'import tomllib; own = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*own["dependencies"], *own["optional-dependencies"]["s3"], sep="\n")'

.PHONY: demo oracle test test-slow test-contract test-lowest lowest-is-current test-cluster lint

demo: $(VENV)/.installed
	$(BIN)/tfr demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m slow

# For the slow tests: sentence-transformers with PyTorch, a language model's server, and Hugging Face's datasets.
oracle: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --disable-pip-version-check torch==2.13.0 'transformers[serving]' datasets -e '.[sentence-transformers]'

# What the manual shows and what users have stored, slow tests included.
test-contract: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m 'not cluster' tests/contract

# The lowest version of each dependency that pyproject.toml allows, beside the newest test tools that fit them.
test-lowest: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --extra s3 pyproject.toml -o $(LOWEST)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/lowest.txt -e '.[dev]'
	$(LOWEST)/bin/pytest -n 2 --dist worksteal
	$(REQUIREMENTS) > .ci/lowest-passed.txt

# Whether test-lowest last passed with today's requirements. Commit the file that it writes.
lowest-is-current: $(VENV)/.installed-dev
	$(REQUIREMENTS) | diff .ci/lowest-passed.txt -

# Needs root, Slurm, MUNGE, OpenSSH and iproute2: see cluster/README.md.
test-cluster: $(VENV)/.installed-test-cluster
	$(BIN)/pytest -m cluster tests/cluster

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The target is pip, because a venv that failed half-way already has its python.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "tfr_dist needs Python 3.11 or later, and '$(PYTHON)' is older or missing." >&2; \
		echo "Name another one, for example: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check -e .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check -e '.[dev]'
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-test-cluster: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check -e '.[test-cluster]'
	@touch $@ $(VENV)/.installed-dev $(VENV)/.installed
