PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
COMMA := ,
# uv comes from pip into the environment itself, and installs the rest many times faster.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
PYTEST := $(BIN)/python -m pytest --numprocesses auto --dist worksteal

.PHONY: figures test test-all test-compiled lint notebooks site test-site bench accelerator test-cuda bench-cuda test-colab test-slurm test-lowest

figures: $(VENV)/installed  ## every figure at the laptop preset; DATA=, FASHION=, LABELS=, MODEL= name local data
	$(BIN)/python -m repro run all $(if $(DATA),--data "$(DATA)") $(if $(FASHION),--fashion "$(FASHION)") \
		$(if $(LABELS),--labels "$(LABELS)") $(if $(MODEL),--model "$(MODEL)")

test: $(VENV)/installed  ## the quick tests
	$(PYTEST) -m "not (slow or notebook or slurm or site or cuda or colab)"

test-all: test test-compiled  ## and the slow ones
	$(PYTEST) -m slow

test-compiled: $(VENV)/installed  ## derivatives and tiles, compiled as users have them
	REAL_COMPILER=1 $(PYTEST) -m compiler

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

notebooks: $(VENV)/installed  ## executes them; WRITE=1 stores the new outputs
	WRITE_NOTEBOOKS=$(WRITE) $(BIN)/python -m pytest --numprocesses auto -m notebook

site: $(VENV)/site-installed  ## the manual as a static site, in the folder site
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

test-site: site  ## in headless Chromium, which it installs
	tools/install-chromium $(BIN)/python
	$(PYTEST) -m site

test-cuda: .venv-cuda/cuda-installed  ## compiles our programs for an H100, and needs no card
	.venv-cuda/bin/python -m pytest --numprocesses auto -m cuda tests/test_cuda.py

bench-cuda: .venv-cuda/cuda-installed  ## their memory and operations
	.venv-cuda/bin/python -m benchmarks.cuda

test-colab: $(VENV)/installed  ## a notebook's first cell, among the packages that Colab has
	$(PYTEST) -m colab tests/test_colab.py

test-slurm: $(VENV)/installed  ## against a Slurm on loopback; needs root, slurm-wlm and munge
	tools/with-local-slurm $(BIN)/python -m pytest -m slurm

test-lowest:  ## the tests, with the oldest dependencies that pyproject.toml allows
	$(MAKE) test-all VENV=.venv-lowest OLDEST=1

bench: $(VENV)/installed
	$(INSTALL) -e ".[bench]"
	$(BIN)/python -m benchmarks

accelerator: $(VENV)/installed  ## EXTRA=cuda or tpu checks the device; PEERS=1 times the peers on it
	$(INSTALL) -e ".[$(or $(EXTRA),cuda)$(if $(PEERS),$(COMMA)bench)]"
	$(BIN)/python -m benchmarks.accelerator --device $(if $(filter tpu,$(EXTRA)),tpu,gpu) $(if $(PEERS),--peers)

# CUDA's compiler without its libraries, which only a run would need.
.venv-cuda/cuda-installed: pyproject.toml
	$(PYTHON) -m venv .venv-cuda
	.venv-cuda/bin/python -m pip install --quiet uv
	.venv-cuda/bin/uv pip install --quiet --python .venv-cuda/bin/python -e . "jax[cuda12-local]" \
		nvidia-cuda-nvcc-cu12 hypothesis pytest pytest-xdist
	touch $@

$(VENV)/site-installed: $(VENV)/installed
	$(INSTALL) -e ".[site]"
	touch $@

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"repro needs Python 3.11 or newer: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(if $(OLDEST),$(INSTALL) --resolution lowest-direct -e .)
	$(INSTALL) -e ".[test]"
	$(INSTALL) --no-deps neural-tangents==0.6.5
	touch $@
