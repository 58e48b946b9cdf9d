#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "model/decoder.h"

namespace tokendraw::tools {

// --draft, --draft-max and --verify
class DraftOptions {
 public:
  void add_to(CLI::App& command);

  // Where --draft names a model. Refuses one whose tokens are not the target's.
  [[nodiscard]] std::optional<Model> load_model(const Model& target,
                                                std::optional<std::int32_t> gpu_layers) const;
  // `model` is the context of that model.
  [[nodiscard]] Drafting drafting(Context* model) const;

 private:
  std::optional<std::string> source_;
  std::int32_t length_ = 4;
  Verification verification_ = Verification::shared_noise;
};

}  // namespace tokendraw::tools
