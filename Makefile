# Each target installs what it needs. Python environments live outside the checkout.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ebbline
TOOLS := $(CACHE)/env/bin
WERROR ?= OFF
CXX_FILES = $(shell find include src tests benchmarks -name '*.cc' -o -name '*.h' -o -name '*.c')
ARCHITECTURE := $(shell uname -m)
# The agent is tested under emulation for the architecture that this machine is not.
CROSS_COMPILER := $(if $(filter x86_64,$(ARCHITECTURE)),g++-aarch64-linux-gnu)

.PHONY: build deps demo develop test test-frameworks test-gpu accuracy lint format bench wheel clean

build: deps
	cmake -S . -B build -G Ninja --log-level=WARNING
	cmake --build build --target ebbline

deps:
	@scripts/install-packages $$(cat scripts/build-packages.txt) python3-venv

demo: build
	@scripts/make-environment $(CACHE)/demo examples/requirements.txt
	build/bin/ebbline run --force -o build/demo.ebb -- $(CACHE)/demo/bin/python examples/leaky_training.py

develop: deps
	@scripts/install-packages $$(cat scripts/test-packages.txt) $(CROSS_COMPILER)
	@scripts/make-environment $(CACHE)/env tests/requirements.txt
	cmake -S . -B build -G Ninja --log-level=WARNING -DEBBLINE_DEVELOP=ON -DEBBLINE_WERROR=$(WERROR) \
	  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  -DEBBLINE_CUDA_HEADERS=$$(echo $(CACHE)/env/lib/python3*/site-packages/nvidia/cu13/include)
	cmake --build build

test: develop
	@scripts/install-runtimes $(CACHE)
	@command -v rustc >/dev/null || scripts/install-packages rustc
	build/tests/unit/unit_tests --gtest_brief=1
	EBBLINE_TEST_RUNTIMES=$(CACHE) $(TOOLS)/pytest

test-frameworks: develop
	@scripts/install-runtimes $(CACHE)
	@command -v mvn >/dev/null || scripts/install-packages maven
	EBBLINE_TEST_RUNTIMES=$(CACHE) $(TOOLS)/pytest tests/frameworks

# Needs no network and builds nothing: it uses the wheel in dist/ and the machine's own PyTorch.
test-gpu:
	@scripts/test-gpu

accuracy: develop
	@scripts/make-environment $(CACHE)/accuracy tests/accuracy/requirements.txt $(CACHE)/env
	$(CACHE)/accuracy/bin/python tests/accuracy/judge.py $(ONLY)

lint: develop
	$(TOOLS)/clang-format --dry-run --Werror $(CXX_FILES)
	$(TOOLS)/ruff check
	$(TOOLS)/ruff format --check
	$(TOOLS)/mypy --cache-dir $(CACHE)/mypy
	$(TOOLS)/python scripts/tidy.py $(CACHE)/tidy $(filter %.cc,$(CXX_FILES))

format:
	@scripts/make-environment $(CACHE)/env tests/requirements.txt
	$(TOOLS)/clang-format -i $(CXX_FILES)
	$(TOOLS)/ruff check --fix --exit-zero --quiet
	$(TOOLS)/ruff format

bench: develop
	@scripts/install-packages heaptrack
	@scripts/install-runtimes $(CACHE)
	@command -v rustc >/dev/null || scripts/install-packages rustc
	$(TOOLS)/python benchmarks/bench.py --cache $(CACHE) $(BENCH)

wheel: deps
	@scripts/make-environment $(CACHE)/demo examples/requirements.txt
	$(CACHE)/demo/bin/pip wheel --no-deps --wheel-dir dist .

clean:
	rm -rf build dist
