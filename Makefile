MODEL ?= HuggingFaceTB/SmolLM2-135M
SCRIPT ?= Devanagari
CORPUS ?=
PYTHON ?= python3
VENV ?= .venv

export MODEL SCRIPT CORPUS
export PATH := $(abspath $(VENV))/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: setup demo test lint

setup: $(VENV)/.installed
	@tools/install-redis

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: setup
	@$(VENV)/bin/python tools/demo.py --model "$$MODEL" --script "$$SCRIPT" --corpus "$$CORPUS"

test: setup $(VENV)/transformers-4.57
	OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

# The tests put this folder first on the import path, to load each output in 4.57 as well.
$(VENV)/transformers-4.57: | $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet --target $@.part --upgrade 'transformers==4.57.*'
	@mv $@.part $@

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
