# What the tests and linters need beside environment.yml. `make env` adds it to .env.
name: tokendraw
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gtest=1.17
  - gmock=1.17
  - pytest
  - pkg-config
  - python-build
  - auditwheel
  - openai
  - llguidance
  - diskcache
  - clang-tools=22.1
  - clang-22  # the compiler's own headers, which clang-tidy reads
  - ruff=0.16
  - mypy=1.20
  - actionlint
