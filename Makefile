# A thin layer over CMake. It installs what it needs into .env, and keeps downloads in .cache.
# docs/building.md describes the targets and variables.

BUILD ?= build
ENV := $(CURDIR)/.env
CACHE := $(CURDIR)/.cache
LLAMA_PREFIX ?= $(ENV)
PROMPT ?= Write a short story about a lighthouse keeper.

export PATH := $(ENV)/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(or $(JOBS),$(shell getconf _NPROCESSORS_ONLN))

# The make of macOS finds programs on its own PATH, so these are spelled out.
CMAKE := "$(ENV)/bin/cmake"
CTEST := "$(ENV)/bin/ctest"
CHECK := $(CTEST) --output-on-failure --no-tests=error -j $(CMAKE_BUILD_PARALLEL_LEVEL) --test-dir
PYTHON := "$(ENV)/bin/python"

ENV_STAMP := .env/.installed-$(firstword $(shell cksum environment.yml))
LAUNCHER := $(ENV)/bin/ccache;cache_dir=$(CACHE)/ccache;base_dir=$(CURDIR)
CONFIGURE := -G Ninja \
  -DCMAKE_PREFIX_PATH="$(if $(filter $(ENV),$(LLAMA_PREFIX)),,$(abspath $(LLAMA_PREFIX));)$(ENV)" \
  -DCMAKE_C_COMPILER_LAUNCHER="$(LAUNCHER)" -DCMAKE_CXX_COMPILER_LAUNCHER="$(LAUNCHER)" \
  -DCMAKE_CUDA_COMPILER_LAUNCHER="$(LAUNCHER)" \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DTOKENDRAW_ALL=ON -DTOKENDRAW_SANITIZE=$(SANITIZE) \
  $(CMAKE_ARGS)

.PHONY: build everything configure env models run test test-install bench lint format clean

build: configure
	$(CMAKE) --build $(BUILD) --target $(or $(TARGET),tokendraw_products)

everything: configure
	$(CMAKE) --build $(BUILD)

# CMake remembers where it found a package, so other options start it afresh.
configure: env
	@echo '$(CONFIGURE)' | cmp -s - $(BUILD)/options || \
	  { $(CMAKE) --fresh -B $(BUILD) $(CONFIGURE) && echo '$(CONFIGURE)' > $(BUILD)/options; }

env: $(ENV_STAMP)

$(ENV_STAMP):
	scripts/setup-env.sh
	touch $@

models: env
	$(PYTHON) scripts/fetch_model.py HuggingFaceTB/SmolLM2-135M-Instruct \
	  openai-community/gpt2 distilbert/distilgpt2

.cache/logits/history.json: | $(ENV_STAMP)
	$(PYTHON) scripts/save_logits.py .cache/logits

run: build
	$(BUILD)/bin/tokendraw generate -p "$$PROMPT" $(or $(ARGS),-n 200)
run: export PROMPT := $(PROMPT)

test: everything models
	$(CHECK) $(BUILD) $(ARGS)

# $(call core_build,NAME,OPTIONS) builds the library and its own tests alone, in $(BUILD)-NAME.
CORE := -DTOKENDRAW_ALL=OFF -DTOKENDRAW_TESTS=ON -DTOKENDRAW_CUDA=OFF -DTOKENDRAW_BENCH_CUDA=OFF
core_build = $(MAKE) everything BUILD=$(BUILD)-$(1) CMAKE_ARGS='$(CMAKE_ARGS) $(CORE) $(2)'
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
	for name in $(or $(FUZZER),files request reference); do \
	  tests/fuzz/run.sh $(BUILD)-sanitize $$name $(or $(ARGS),-max_total_time=300) || exit; done

# The emulator has one real thread, and the sanitizer cannot follow its fibers.
test-threads: env
	+$(call core_build,threads,$(CLANG)) SANITIZE=thread
	$(call core_test,threads,0.1,:*Cuda*:Fork.*:Host.*:Masks.*:Seeds.*) -E cuda

.cache/aarch64/usr:
	scripts/fetch-aarch64.sh $(@D)

test-aarch64: env .cache/aarch64/usr
	+$(call core_build,aarch64,--toolchain cmake/aarch64.cmake -DCMAKE_FIND_ROOT_PATH=$(CACHE)/aarch64)
	$(call core_test,aarch64,0.25)

# Builds a recent llama.cpp, then tokendraw against it, and runs the llama.cpp tests there.
.PHONY: test-llama-recent
test-llama-recent: env models
	scripts/build-recent-llama.sh "$(CACHE)/llama-recent"
	$(MAKE) build BUILD=$(BUILD)-recent LLAMA_PREFIX="$(CACHE)/llama-recent" TARGET=llama-tests
	$(CTEST) --test-dir $(BUILD)-recent --output-on-failure -R '^llama-' $(ARGS)

# Plain CMake on the system's own Highway, then outside projects against the installed library.
test-install: env
	CCACHE_DIR="$(CACHE)/ccache" CCACHE_BASEDIR="$(CURDIR)" tests/install/run.sh $(BUILD)-install

bench: configure models .cache/logits/history.json
	$(CMAKE) --build $(BUILD) --target tokendraw-bench
	$(BUILD)/bin/tokendraw-bench $(ARGS)
	$(if $(filter-out --write docs,$(ARGS)),,$(MAKE) bench-python)

.cache/flashinfer/flashinfer: | $(ENV_STAMP)
	$(PYTHON) -m pip install --no-deps --no-compile --target $(@D) flashinfer-python==0.6.18

.PHONY: gpu-deps check-gpu
gpu-deps: .cache/flashinfer/flashinfer .cache/logits/history.json
	scripts/copy-gpu-deps.sh .cache/gpu-deps

check-gpu: gpu-deps
	scripts/check-gpu.sh .cache/gpu-deps $(ARGS)

include python/python.mk

lint: configure
	scripts/lint.sh $(BUILD) $(FILES)

format: env
	scripts/lint.sh --format

clean:
	rm -rf $(BUILD) $(addprefix $(BUILD)-,aarch64 gpu install recent sanitize threads)
