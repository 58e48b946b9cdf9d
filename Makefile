# A thin layer over CMake. It installs what it needs into .env, and keeps downloads in .cache.
# docs/building.md describes the targets and variables.

BUILD ?= build
ENV := $(CURDIR)/.env
CACHE := $(CURDIR)/.cache
OWN_LLAMA := $(CACHE)/llama-cpp
OLD_LLAMA := $(CACHE)/llama-9222
LLAMA_PREFIX ?= $(OWN_LLAMA)
PREFIX ?= $(HOME)/.local
PROMPT ?= Write a short story about a lighthouse keeper.

export PATH := $(ENV)/bin:$(PATH):$(OWN_LLAMA)/bin:$(OLD_LLAMA)/bin
export CMAKE_BUILD_PARALLEL_LEVEL := $(or $(JOBS),$(shell getconf _NPROCESSORS_ONLN))

# The make of macOS finds programs on its own PATH, so these are spelled out.
CMAKE := "$(ENV)/bin/cmake"
CTEST := "$(ENV)/bin/ctest"
CHECK := $(CTEST) --output-on-failure --no-tests=error -j $(CMAKE_BUILD_PARALLEL_LEVEL) --test-dir
PYTHON := "$(ENV)/bin/python"

# A stamp's name follows the files that say what to install, so a change to them installs again.
checksum = $(firstword $(shell { echo '$(2)'; cat $(1); } | cksum))
stamp_of = .installed-$(call checksum,$(1:=.yml) $(wildcard $(1:%=scripts/pins/*/%.txt)))
RUN_STAMP := .env/$(call stamp_of,environment)
ENV_STAMP := .env/$(call stamp_of,environment environment-dev)
OLD_LLAMA_STAMP := .cache/llama-9222/$(call stamp_of,environment-llama-9222)
LLAMA_RECIPE := cmake/llama-cpp/CMakeLists.txt scripts/pins/llama-source.txt
LLAMA_STAMP := .cache/llama-cpp/.built-$(call checksum,$(LLAMA_RECIPE),$(LLAMA_ARGS))
USES_OWN_LLAMA := $(filter $(OWN_LLAMA),$(LLAMA_PREFIX))

LAUNCHER := $(ENV)/bin/ccache;cache_dir=$(CACHE)/ccache;base_dir=$(CURDIR)
# Only build 9222 comes with a Vulkan back end, so `test` hands that option to `test-llama-9222`.
VULKAN_ON_OLD := $(and $(USES_OWN_LLAMA),$(filter -DTOKENDRAW_TEST_VULKAN=ON,$(CMAKE_ARGS)))
# The tests are configured once their frameworks are installed.
CONFIGURE = -G Ninja \
  -DCMAKE_PREFIX_PATH="$(abspath $(LLAMA_PREFIX));$(ENV)" \
  -DTOKENDRAW_OLD_LLAMA_PREFIX="$(OLD_LLAMA)" \
  -DCMAKE_C_COMPILER_LAUNCHER="$(LAUNCHER)" -DCMAKE_CXX_COMPILER_LAUNCHER="$(LAUNCHER)" \
  -DCMAKE_CUDA_COMPILER_LAUNCHER="$(LAUNCHER)" \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DTOKENDRAW_ALL=ON -DTOKENDRAW_SANITIZE=$(SANITIZE) \
  -DTOKENDRAW_TESTS=$(shell [ -e $(ENV_STAMP) ] && echo ON || echo OFF) \
  $(filter-out $(VULKAN_ON_OLD),$(CMAKE_ARGS))

.PHONY: build everything configure env llama llama-9222 pins models install run
.PHONY: test test-install bench lint format clean
# Prerequisites are made in the order that they are written. CMake and CTest run in parallel.
.NOTPARALLEL:

build: $(if $(TARGET),env) configure
	$(CMAKE) --build $(BUILD) --target $(or $(TARGET),tokendraw_products)

everything: env configure
	$(CMAKE) --build $(BUILD)

# CMake remembers where it found a package, so other options start it afresh.
configure: $(RUN_STAMP) $(if $(USES_OWN_LLAMA),llama)
	@echo '$(CONFIGURE)' | cmp -s - $(BUILD)/options || \
	  { $(CMAKE) --fresh -B $(BUILD) $(CONFIGURE) && echo '$(CONFIGURE)' > $(BUILD)/options; }

env: $(ENV_STAMP)

$(RUN_STAMP):
	scripts/setup-env.sh .env environment.yml
	touch $@

$(ENV_STAMP):
	scripts/setup-env.sh .env environment.yml environment-dev.yml
	touch $(RUN_STAMP) $@

$(OLD_LLAMA_STAMP):
	scripts/setup-env.sh $(@D) environment-llama-9222.yml
	touch $@

$(LLAMA_STAMP): | $(RUN_STAMP)
	rm -f $(@D)/.built-*
	scripts/build-llama.sh $(@D) $(LLAMA_ARGS)
	touch $@

llama: $(LLAMA_STAMP) | $(RUN_STAMP)
	@ln -sf "$(OWN_LLAMA)/bin/llama-server" .env/bin/

llama-9222: $(OLD_LLAMA_STAMP)

pins: $(RUN_STAMP)
	$(PYTHON) scripts/pin_packages.py

models: $(RUN_STAMP)
	$(PYTHON) scripts/fetch_model.py HuggingFaceTB/SmolLM2-135M-Instruct \
	  openai-community/gpt2 distilbert/distilgpt2
	$(PYTHON) scripts/llama_source.py

.cache/logits/smollm2-history.json: | $(RUN_STAMP)
	$(PYTHON) scripts/save_logits.py .cache/logits

.cache/heads/xlm-roberta/states.npy: | python
	$(IMPORTS) $(PYTHON) scripts/save_heads.py .cache/heads

install: build
	$(CMAKE) --install $(BUILD) --prefix "$(PREFIX)"

run: build
	$(BUILD)/bin/tokendraw generate -p "$$PROMPT" $(or $(ARGS),-n 200)
run: export PROMPT := $(PROMPT)

test: everything models llama-9222
	$(CHECK) $(BUILD) $(ARGS)
	$(if $(VULKAN_ON_OLD),$(if $(ARGS),,$(MAKE) test-llama-9222))

# $(call core_build,NAME,OPTIONS) builds the library and its own tests alone, in $(BUILD)-NAME.
# It needs no llama.cpp, and naming another prefix keeps make from building one.
CORE := -DTOKENDRAW_ALL=OFF -DTOKENDRAW_TESTS=ON -DTOKENDRAW_CUDA=OFF -DTOKENDRAW_BENCH_CUDA=OFF
core_build = $(MAKE) everything BUILD=$(BUILD)-$(1) LLAMA_PREFIX="$(ENV)" \
  CMAKE_ARGS='$(CMAKE_ARGS) $(CORE) $(2)'
# $(call core_test,NAME,EFFORT,MORE) runs them, but for the slow tests of fit and those that MORE names.
core_test = TOKENDRAW_EFFORT=$(or $(EFFORT),$(2)) GTEST_FILTER='-Draw.*:Block.*Fit*$(3)' \
  $(CHECK) $(BUILD)-$(1) $(ARGS)
# Clang finds a deprecated call inside libstdc++ 12's stable_sort.
CLANG := -DCMAKE_C_COMPILER=$(ENV)/bin/clang-22 -DCMAKE_CXX_COMPILER=$(ENV)/bin/clang++-22 \
  -DCMAKE_CXX_FLAGS=-Wno-deprecated-declarations

.PHONY: sanitized test-sanitize test-threads test-aarch64 fuzz
sanitized: env
	+$(call core_build,sanitize,$(CLANG) -DTOKENDRAW_FUZZ=ON) SANITIZE=address,undefined

test-sanitize: sanitized
	$(call core_test,sanitize,0.25)

fuzz: sanitized
	for name in $(or $(FUZZER),files request reference phrases preset saved screen); do \
	  tests/fuzz/run.sh $(BUILD)-sanitize $$name $(or $(ARGS),-max_total_time=300) || exit; done

# The emulator has one real thread, and the sanitizer cannot follow its fibers.
test-threads: env
	+$(call core_build,threads,$(CLANG)) SANITIZE=thread
	$(call core_test,threads,0.1,:*Cuda*:Fork.*:Host.*:Masks.*:Seeds.*) -E cuda

.cache/aarch64/usr:
	scripts/fetch-aarch64.sh $(@D)

# qemu itself aborts where a forked process starts a thread.
test-aarch64: env .cache/aarch64/usr
	+$(call core_build,aarch64,--toolchain cmake/aarch64.cmake -DCMAKE_FIND_ROOT_PATH=$(CACHE)/aarch64)
	$(call core_test,aarch64,0.25,:Fork.*WithThreads)

.PHONY: test-llama-recent test-llama-9222
test-llama-recent: models llama-9222
	$(MAKE) build TARGET=llama-tests
	$(CHECK) $(BUILD) -R '^llama-' $(ARGS)

# Builds the adapter and the command against the oldest llama.cpp that is supported.
test-llama-9222: models llama-9222
	$(MAKE) build BUILD=$(BUILD)-9222 LLAMA_PREFIX="$(OLD_LLAMA)" \
	  TARGET='test-llama-adapter tokendraw-cli'
	$(CHECK) $(BUILD)-9222 -R '^(llama-adapter|llama-vulkan|cli-chat)$$' $(ARGS)

# Plain CMake on the system's own Highway, then outside projects against the installed library.
test-install: env
	CCACHE_DIR="$(CACHE)/ccache" CCACHE_BASEDIR="$(CURDIR)" tests/install/run.sh $(BUILD)-install

bench: configure models .cache/logits/smollm2-history.json .cache/heads/xlm-roberta/states.npy
	$(CMAKE) --build $(BUILD) --target tokendraw-bench
	$(BUILD)/bin/tokendraw-bench $(ARGS)
	$(if $(filter-out --write docs,$(ARGS)),,$(MAKE) bench-python)

.cache/flashinfer/flashinfer: | $(RUN_STAMP)
	$(PYTHON) -m pip install --no-deps --no-compile --target $(@D) -r scripts/pins/flashinfer.txt

.PHONY: gpu-deps check-gpu
gpu-deps: env .cache/flashinfer/flashinfer .cache/logits/smollm2-history.json
	scripts/copy-gpu-deps.sh .cache/gpu-deps

check-gpu: gpu-deps
	scripts/check-gpu.sh .cache/gpu-deps $(ARGS)

include python/python.mk

# clang-tidy reads each file by itself, so it gets a configuration of its own, which is never built.
lint: env
	$(MAKE) configure BUILD=$(BUILD)-lint CMAKE_ARGS='$(CMAKE_ARGS) -DTOKENDRAW_UNITY=OFF'
	scripts/lint.sh $(BUILD)-lint $(FILES)

format: env
	scripts/lint.sh --format

clean:
	rm -rf $(BUILD) $(addprefix $(BUILD)-,9222 aarch64 gpu install lint recent sanitize threads)
