# Every target does its own set-up.

PYTHON ?= /usr/bin/python3
WORKERS ?= 4

# Pools that root starts run as `nobody`. If that user cannot read the checkout, they get an installed copy.
HIDDEN := $(shell [ "$$(id -u)" = 0 ] && ! setpriv --reuid=nobody --clear-groups --regid=65534 test -r "$(CURDIR)/Makefile" && echo yes)
VENV ?= $(if $(HIDDEN),/var/cache/exact-negotiator/venv-$(firstword $(shell pwd | cksum)),.venv)
BIN := $(VENV)/bin
PIP := umask 022 && $(BIN)/pip install --quiet --disable-pip-version-check
PROJECT := $(PIP) --no-deps --no-build-isolation --force-reinstall

.PHONY: image pool-up pool-down test-containers demo test test-unit lint bench soak fuzz install pool-tools lock

demo: install pool-tools
	$(BIN)/negotiator demo

test: install pool-tools
	@.ci/need-packages chromium git libfaketime
	$(BIN)/pytest --numprocesses=$(WORKERS) --ignore=integration/containers tests integration

test-unit: install
	$(BIN)/pytest tests

# The time limit spares the fixture that builds the image.
test-containers: install
	$(BIN)/pytest --override-ini=timeout_func_only=true integration/containers

image:
	integration/containers/pool build

pool-up: image
	@integration/containers/pool up

pool-down:
	@integration/containers/pool down

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install pool-tools
	$(BIN)/python -m benchmarks $(ROWS)

soak: install pool-tools
	$(BIN)/python -m benchmarks.soak

# atheris has a lock of its own, because it has no wheel for many platforms that the other targets work on.
fuzz: install
	$(PIP) --require-hashes --requirement requirements-fuzz.lock
	$(BIN)/python -m fuzz $(if $(SECONDS_EACH),--seconds=$(SECONDS_EACH))

install: $(VENV)/.installed
	$(if $(HIDDEN),$(PROJECT) .)

$(VENV)/.installed: requirements-dev.lock pyproject.toml
	@.ci/need-packages python3-venv
	umask 022 && $(PYTHON) -m venv $(VENV)
	$(PIP) --require-hashes --requirement requirements-dev.lock
	$(if $(HIDDEN),,$(PROJECT) --editable .)
	@touch $@

# What unpacking Debian's HTCondor needs.
pool-tools:
	@.ci/need-packages patchelf debian-archive-keyring

# Needs uv. Pinned versions stay as they are unless pyproject.toml rules them out.
COMPILE := uv pip compile --quiet --universal --python-version=3.11 --generate-hashes --no-header
lock:
	$(COMPILE) pyproject.toml --output-file=requirements.lock
	$(COMPILE) pyproject.toml --extra=dev --constraint=requirements.lock --output-file=requirements-dev.lock
	$(COMPILE) fuzz/requirements.in --output-file=requirements-fuzz.lock
