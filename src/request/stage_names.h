// The ways in which `samplers` may name a stage.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tokendraw/settings.h"

namespace tokendraw {

std::optional<Stage> find_stage(std::string_view name);
// Throws Error with the nearest name.
Stage stage_named(std::string_view name);

// Reads llama.cpp's short form, as in "edskypmxt". Gives nothing if a letter is unknown.
std::optional<std::vector<Stage>> stages_of_letters(std::string_view letters);

// Whether llama.cpp's own `samplers` can name the stage.
bool llama_cpp_lists(Stage stage);

}  // namespace tokendraw
