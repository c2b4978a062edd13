# ONNX Runtime, Ray and exactextract have no build for a later Python than this one.
PYTHON ?= $(shell command -v python$(shell cat .python-version) || echo python3)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test workspace lint benchmark

demo: $(INSTALLED)
	$(BIN)/mmseg-mamba demo

# Under PYTHONDONTWRITEBYTECODE, each Python that a test starts would compile the package again.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q mmseg_mamba
	$(BIN)/python -m pytest -q -n 2

# Needs git, micromamba and a package index. `make test` has the quick part of it.
workspace: $(INSTALLED)
	$(BIN)/python -m pytest -q -m '' tests/test_workspace.py tests/test_installs.py tests/test_processes.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Of mamba-ssm only the Python reference is needed, so its CUDA build is skipped.
benchmark: $(INSTALLED)
	$(BIN)/python -m pip install -q -r requirements/benchmark.txt
	MAMBA_FORCE_BUILD=TRUE MAMBA_SKIP_CUDA_BUILD=TRUE \
		$(BIN)/python -m pip install -q --no-deps --no-build-isolation mamba-ssm
	$(BIN)/python benchmarks/scan.py

# opencv-python needs libGL, which servers and slim containers often lack.
$(INSTALLED): pyproject.toml setup.py $(wildcard requirements/*.txt)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e '.[classic,dev,onnx,pretrain,ray]'
	$(BIN)/python -c 'import cv2' 2>/dev/null || \
		$(BIN)/python -m pip install --force-reinstall --no-deps opencv-python-headless
	touch $@
