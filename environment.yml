# What `make build` and `make run` need. It is installed into .env inside the checkout.
name: tokendraw
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libhwy=1.4
  - nlohmann_json=3.12
  - eigen=3.4
  - xxhash=0.8
  - yaml-cpp-static=0.8
  - libboost-devel
  - cli11=2
  - cmake>=3.24
  - ninja
  - ccache
  - python=3.12
  - pip
  # Converting models and saving their logits
  - pytorch-cpu=2.13
  - transformers=5.17
  - sentencepiece
  - protobuf
  - numpy
  # The Python package. pip needs scikit-build-core to download llama.cpp's source too.
  - nanobind=2.12
  - scikit-build-core
