# Needs only Python 3.11 or later. Everything else is installed into .venv, at the versions in constraints.txt.

VENV ?= .venv
# Three keep two cores busy, since many tests wait on a control plane.
WORKERS ?= 3
ARGS ?=

# Packages are installed uncompiled. Without a cache, each process that a test starts would compile them again.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for each in python3 python3.11 python3.12 python3.13 python3.14 python; do \
	$$each $(IS_RECENT) 2>/dev/null && echo $$each && exit; done; echo python3)
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt

.PHONY: help demo test test-fast test-long test-clouds lint bench bench-cost conformance conformance-chaos conformance-scheduler conformance-programs outcomes proto
.NOTPARALLEL:

help:
	@echo 'make demo    Watch Nodetide scale a throwaway cluster. ARGS=--keep leaves it up.'
	@echo 'make test    Run the tests. ARGS goes to pytest, as in ARGS=tests/fit.'
	@echo 'make test-fast  Run the tests that need no server.'
	@echo 'make test-long  Run what make test leaves out: more versions of the CRDs, more seeds, the benchmarks.'
	@echo 'make test-clouds  Run the end-to-end scenarios on the gRPC server and on moto.'
	@echo 'make lint    Check style, formatting, types and imports.'
	@echo 'make bench   Measure speed and memory, and then cost. With ARGS, only the first two: try --help.'
	@echo 'make bench-cost  Measure cost alone. ARGS=--help lists the traces and the peers.'
	@echo "make conformance        Run the cluster's tests under Cluster API's real manager. Needs Go."
	@echo 'make conformance-chaos  Run 500 faults under that manager. ARGS=--help lists the options.'
	@echo 'make conformance-scheduler  Run the referees against the newest Kubernetes. Needs Go.'
	@echo 'make outcomes  Judge 1,000 drains under the real scheduler. ARGS=--help lists the options.'

demo: $(VENV)/installed-sandbox
	@$(BIN)/python -m nodetide demo $(ARGS)

# Each worker takes a run of neighbouring tests, which share a control plane, and helps the others when done.
test: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n $(WORKERS) --dist worksteal -m 'not long' $(ARGS)

test-long: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n $(WORKERS) --dist worksteal -m long $(ARGS)

test-fast: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m 'not server' $(ARGS)

test-clouds: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n $(WORKERS) --dist worksteal --cloud=externalgrpc tests/e2e $(ARGS)
	$(BIN)/python -m pytest -n $(WORKERS) --dist worksteal --cloud=aws tests/e2e $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-sandbox
	@$(BIN)/python -m benchmarks $(ARGS)
	@$(if $(ARGS),,$(MAKE) --no-print-directory bench-cost)

bench-cost: $(VENV)/installed-dev
	@$(BIN)/python -m benchmarks.cost $(ARGS)

# The manager's webhooks listen on every interface, so they get a network namespace with loopback alone.
conformance: conformance-programs
	unshare -rn $(BIN)/python -m pytest -p conformance.plugin $(ARGS)

conformance-chaos: conformance-programs
	unshare -rn $(BIN)/python -m conformance.chaos $(ARGS)

conformance-scheduler: $(VENV)/installed-dev
	NODETIDE_SANDBOX_BIN=$$($(BIN)/python -m conformance.builds kubernetes) \
		$(BIN)/python -m pytest tests/referee $(ARGS)

proto: $(VENV)/installed-dev
	$(BIN)/python -m grpc_tools.protoc -Isrc --python_out=src --pyi_out=src $$(find src -name '*.proto')

outcomes: $(VENV)/installed-dev
	$(BIN)/python -m tests.referee.outcomes --drains 1000 $(ARGS)

conformance-programs: $(VENV)/installed-dev
	@$(BIN)/python -m conformance.builds cluster-api kueue

# pip is the last thing that venv installs, so an interrupted attempt is made again.
$(BIN)/pip:
	@$(PYTHON) $(IS_RECENT) 2>/dev/null || { \
		echo "Nodetide needs Python 3.11 or later, which '$(PYTHON)' is not; install it, or pass PYTHON=/path/to/python" >&2; \
		exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
		echo "'$(PYTHON)' cannot create a virtual environment; on Debian or Ubuntu: apt-get install python3-venv" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-sandbox: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[sandbox]'
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[aws,grpc,sandbox,dev]'
	@touch $@ $(VENV)/installed-sandbox
