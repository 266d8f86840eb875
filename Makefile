# PYTHON selects the interpreter, VENV the virtual environment, and EXTRAS (comma-separated) what `make install` adds.
VENV ?= .venv
BIN := $(VENV)/bin
MESA_PACKAGES := libegl1 libgl1 libgl1-mesa-dri
CHECK_OPENGL := $(BIN)/python -c "from lookaway.world.gl import open_context; open_context()"
# Test processes run in parallel, so each is limited to one thread.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 LP_NUM_THREADS=0 \
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

# Without cached bytecode, every worker process compiles its libraries again, which doubles its start-up time.
unexport PYTHONDONTWRITEBYTECODE
export UV_COMPILE_BYTECODE ?= 1

# An existing environment is kept unless its Python is unsupported or is not the version that PYTHON selects.
get_python_version = $(if $(1),$(shell "$(1)" -c "import sys; print(*sys.version_info[:2], sep='.')"))
VENV_PYTHON := $(shell scripts/find-python $(BIN)/python)
BASE_PYTHON := $(or $(if $(PYTHON),,$(VENV_PYTHON)),$(shell scripts/find-python "$(PYTHON)"))
ifeq ($(BASE_PYTHON),)
$(error lookaway needs Python 3.14 or later$(if $(PYTHON), (got PYTHON=$(PYTHON))): install Python 3.14 or 3.15, for example from python.org)
endif
PYTHON_VERSION := $(call get_python_version,$(BASE_PYTHON))
ifneq ($(call get_python_version,$(VENV_PYTHON)),$(PYTHON_VERSION))
.PHONY: $(VENV)/pyvenv.cfg
endif

# uv installs much faster than pip. It does not read pip's settings, so a package index configured for pip is passed on.
PIP_INDEX = $(or $(PIP_INDEX_URL),$(shell $(BIN)/python -m pip config get global.index-url 2>/dev/null))
UV_INSTALL = $(if $(UV_DEFAULT_INDEX)$(UV_INDEX_URL),,$(addprefix UV_DEFAULT_INDEX=,$(patsubst %,'%',$(PIP_INDEX)))) \
	$(BIN)/uv pip install --quiet --system-certs --no-python-downloads --python $(BIN)/python -c constraints.txt

comma := ,
INSTALL_EXTRAS := $(subst $(comma), ,$(EXTRAS))
# Ray has no build for later Python versions. Its tests are skipped there.
LONG_TEST_EXTRAS := dev test-browser $(if $(filter 3.14,$(PYTHON_VERSION)),ray)
MODEL_TEST_EXTRAS := dev test-server official noncommercial
# Only these packages' networks are used. Their dependencies would replace OpenCV, NumPy and transformers.
NO_DEPS_official := hpsv3
NO_DEPS_noncommercial := pyiqa vbench
get_stamps = $(addprefix $(VENV)/has-,$(1))

.PHONY: install demo test test-long test-models prepare-model-tests lint

demo: $(call get_stamps,base) $(VENV)/opengl
	$(BIN)/lookaway demo

install: $(call get_stamps,base $(INSTALL_EXTRAS)) $(VENV)/opengl

test: $(call get_stamps,dev) $(VENV)/opengl
	$(PYTEST)

test-long: $(call get_stamps,$(LONG_TEST_EXTRAS)) $(VENV)/opengl
	$(PYTEST) -m long

prepare-model-tests: $(call get_stamps,$(MODEL_TEST_EXTRAS)) $(VENV)/opengl
	PYTHONPATH=tests HF_HUB_DISABLE_PROGRESS_BARS=1 $(BIN)/python -m support.small_models

test-models: prepare-model-tests
	$(PYTEST) --maxprocesses 2 -m models

lint: $(call get_stamps,dev)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# `--clear` empties the directory, so it is only passed for one that is a virtual environment.
$(VENV)/pyvenv.cfg:
	"$(BASE_PYTHON)" -m venv $(if $(wildcard $@),--clear) $(VENV)

$(VENV)/installer: $(VENV)/pyvenv.cfg constraints.txt
	@[ -x $(BIN)/pip ] || $(BIN)/python -m ensurepip --default-pip >/dev/null
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
	@touch $@

$(VENV)/has-%: $(VENV)/installer pyproject.toml
	@echo "Installing lookaway ($*) into $(VENV)"
	@$(UV_INSTALL) -e ".$(if $(filter base,$*),,[$*])"
	@$(if $(NO_DEPS_$*),$(UV_INSTALL) --no-deps $(NO_DEPS_$*))
	@touch $@

# For root on Debian or Ubuntu, as in a container, a missing driver is installed. Otherwise the error names it.
$(VENV)/opengl: $(VENV)/installer | $(call get_stamps,base)
	@if ! $(CHECK_OPENGL) 2>/dev/null && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		echo "Installing Mesa's software OpenGL driver: $(MESA_PACKAGES)"; \
		apt-get update -qq && apt-get install -y -qq --no-install-recommends $(MESA_PACKAGES) >/dev/null; \
	fi
	@$(CHECK_OPENGL) 2>&1 | tail -n 1 | { ! grep . ; }
	@touch $@
