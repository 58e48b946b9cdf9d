# Everything that `make` builds against. It is installed into .env inside the checkout.
name: tokendraw
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu*
  - libhwy=1.4
  - nlohmann_json=3.12
  - libboost-devel
  - cli11=2
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9
  - cmake>=3.24
  - ninja
  - ccache
  - python=3.12
  - pip
  - pkg-config
  # Converting models and saving their logits
  - pytorch-cpu=2.13
  - transformers=5.17
  - sentencepiece
  - protobuf
  - numpy
  # The Python package and its tests
  - nanobind=2.12
  - scikit-build-core
  - python-build
  - llguidance
  - diskcache
  # Tests and lint
  - pytest
  - clang-tools=22.1
  - clang-22  # the compiler's own headers, which clang-tidy reads
  - ruff=0.16
  - mypy=1.20
