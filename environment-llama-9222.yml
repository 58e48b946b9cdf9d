# The oldest llama.cpp that tokendraw supports. The tests install it into .cache/llama-9222.
name: llama-9222
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu*
