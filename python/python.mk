# The Python package's targets. docs/python.md describes them.

IMPORTS := PYTHONPATH="$(abspath $(BUILD))/python"
LLAMA_CPP_PYTHON := .cache/llama-cpp-python-0.3.38

# The newest release of transformers, and what it needs that .env lacks or has too old.
NEWEST_TRANSFORMERS_PINS := transformers==5.27.1 huggingface_hub==2.9.0 hf-xet==1.8.2 \
  httpx2==2.18.4 httpcore2==2.18.4 truststore==0.10.5 kernels==0.19.3 tomlkit==0.15.3
NEWEST_TRANSFORMERS := .cache/transformers-$(firstword $(shell echo $(NEWEST_TRANSFORMERS_PINS) | cksum))

.PHONY: generate python python-bundle test-wheel test-vllm test-llama-cpp-python test-transformers-newest
.PHONY: test-vllm-server test-trl bench-head bench-python bench-vllm bench-score bench-watermark
.PHONY: bench-loops

python: configure
	$(CMAKE) --build $(BUILD) --target tokendraw_python

generate: python
	$(IMPORTS) $(PYTHON) scripts/generate.py

# The package with the libraries that it links, for a machine that has a GPU and no .env.
python-bundle: python .cache/logits/history.json
	rm -rf $(BUILD)/bundle
	mkdir $(BUILD)/bundle
	cp -RL $(BUILD)/python/tokendraw $(BUILD)/lib/libtokendraw.so.0 .env/lib/libhwy.so.1 \
	  .env/lib/libhwy_contrib.so.1 .cache/logits/xlm-roberta.npy .cache/logits/history.json \
	  $(BUILD)/bundle

test-wheel: env llama llama-9222
	CCACHE_DIR="$(CACHE)/ccache" python/tests/wheel.sh $(BUILD)-install/wheel \
	  "$(OWN_LLAMA)/bin/llama-server" "$(OLD_LLAMA)/bin/llama-server"

.cache/vllm/ready: | $(ENV_STAMP)
	python/scripts/vllm-env.sh $(@D)

test-vllm: python .cache/vllm/ready
	$(IMPORTS) .cache/vllm/bin/python -m pytest python/tests/engines/test_vllm.py \
	  python/tests/engines/test_vllm_head.py $(ARGS)

VLLM_SERVER := $(abspath .cache/vllm-server)

$(VLLM_SERVER)/ready: | $(ENV_STAMP)
	python/scripts/vllm-server-env.sh $(@D)

# VLLM=oldest tests the oldest release that is served, in place of the newest.
test-vllm-server: python $(VLLM_SERVER)/ready
	$(IMPORTS)$(if $(filter oldest,$(VLLM)),,:"$(VLLM_SERVER)/newest") \
	  "$(VLLM_SERVER)/bin/python" -m pytest python/tests/engines/test_vllm*.py $(ARGS)

# The package's Python half, over the llama.cpp that is built from the same source. pip's -C does not
# reach a requirement in a file, so the options go through the environment.
$(LLAMA_CPP_PYTHON): | $(ENV_STAMP)
	CMAKE_ARGS='-DLLAMA_BUILD=OFF -DLLAVA_BUILD=OFF' $(PYTHON) -m pip install --no-deps \
	  --no-build-isolation --target $@ -r scripts/pins/llama-source.txt

test-llama-cpp-python: env llama python models $(LLAMA_CPP_PYTHON)
	$(IMPORTS):$(LLAMA_CPP_PYTHON) LLAMA_CPP_LIB_PATH="$(OWN_LLAMA)/lib" \
	  $(PYTHON) -m pytest python/tests/engines/test_llama_cpp*.py $(ARGS)

# The folder gets its name only once it is whole, so an interrupted install starts again.
$(NEWEST_TRANSFORMERS): | $(ENV_STAMP)
	rm -rf $@.partial
	$(PYTHON) -m pip install --no-deps --target $@.partial $(NEWEST_TRANSFORMERS_PINS)
	mv $@.partial $@

test-transformers-newest: python $(NEWEST_TRANSFORMERS)
	$(IMPORTS):"$(abspath $(NEWEST_TRANSFORMERS))" $(PYTHON) -m pytest -q \
	  python/tests/test_transformers*.py \
	  "python/tests/test_docs.py::test_the_examples_run[docs/transformers.md]" $(ARGS)

# TRL, and what it needs that .env lacks.
TRL_PINS := trl==1.21.0 accelerate==1.16.0 datasets==5.2.0 dill==0.4.1 multiprocess==0.70.19 \
  pandas==3.1.2 pyarrow==27.0.0 python-dateutil==4.0.0 tzdata==2026.6 xxhash==4.1.0
TRL := .cache/trl-$(firstword $(shell echo $(TRL_PINS) | cksum))

# dill pickles a whole module unless it lies in a folder named site-packages, and then fails.
$(TRL): | $(ENV_STAMP)
	rm -rf $@.partial
	$(PYTHON) -m pip install --no-deps --target $@.partial/site-packages $(TRL_PINS)
	mv $@.partial $@

test-trl: python $(TRL)
	$(IMPORTS):"$(abspath $(TRL))/site-packages":examples $(PYTHON) -m pytest \
	  python/tests/engines/test_trl.py $(ARGS)

bench-score: python .cache/logits/history.json
	$(IMPORTS) $(PYTHON) python/bench/bench_score.py $(ARGS)

bench-watermark: python .cache/logits/history.json
	$(IMPORTS) $(PYTHON) python/bench/bench_watermark.py $(ARGS)

bench-loops: python
	$(IMPORTS) $(PYTHON) python/bench/bench_loops.py $(ARGS)

bench-python: python .cache/logits/history.json
	$(IMPORTS) $(PYTHON) python/bench/bench_python.py $(ARGS)

bench-head: build python models .cache/heads/xlm-roberta/states.npy
	$(IMPORTS):scripts $(PYTHON) python/bench/bench_head.py $(ARGS)

bench-vllm: python .cache/logits/history.json .cache/vllm/ready
	$(IMPORTS):python/tests/engines .cache/vllm/bin/python python/bench/bench_vllm.py $(ARGS)
