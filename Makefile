MODEL ?= HuggingFaceTB/SmolLM2-135M
SCRIPT ?= Devanagari
CORPUS ?=
PYTHON ?= python3
VENV ?= .venv
# INSTALLER=uv takes a fraction of pip's time, but reads none of pip's configuration.
INSTALLER ?= pip
INSTALL_pip = $(VENV)/bin/python -m pip install --quiet
INSTALL_uv = $(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python

export MODEL SCRIPT CORPUS
export PATH := $(abspath $(VENV))/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: setup demo quick test compile lint

setup: $(VENV)/.installed
	@tools/install-redis

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(if $(filter uv,$(INSTALLER)),$(INSTALL_pip) uv)
	$(INSTALL_$(INSTALLER)) --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: setup
	@$(VENV)/bin/python tools/demo.py --model "$$MODEL" --script "$$SCRIPT" --corpus "$$CORPUS"

# The daemon's tests mostly wait, so three workers keep two cores busy.
test: setup $(VENV)/transformers-4.57
	OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest --numprocesses 3 --dist loadfile \
		--no-loadscope-reorder $(ARGS)

quick: setup
	$(MAKE) test ARGS="tests/corpus tests/report tests/scripts tests/source tests/jobs tests/workers"

# The tests put this folder first on the import path, to load each output in 4.57 as well.
$(VENV)/transformers-4.57: | $(VENV)/.installed
	$(INSTALL_$(INSTALLER)) --target $@.part --upgrade 'transformers==4.57.*'
	@mv $@.part $@

# Each test process would otherwise compile the same kernels and modules at the same time.
compile: $(VENV)/.installed
	$(VENV)/bin/python tools/compile.py

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
