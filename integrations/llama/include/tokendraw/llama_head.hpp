// A llama.cpp model's output layer as a tokendraw::Head. docs/head.md is the manual.
#pragma once

#include <llama.h>

#include <optional>

#include "tokendraw/head.h"

namespace tokendraw::llama {

// Runs the model on one token, to find the layer in its graph. Throws Error, with the reason, where
// a head cannot take its place: the weights are on a GPU or repacked, or more follows them than a
// bias, a scale and a soft cap. The result must not outlive the model.
TOKENDRAW_API OutputLayer output_layer_of(llama_model* model);

// HeadOptions::calibration for that layer: the model reads calibration_text on so many threads.
TOKENDRAW_API std::vector<float> calibration_states(llama_model* model, std::int32_t threads);

// A context with these parameters no longer runs that layer. Each of its rows of logits holds a
// hidden state instead, so read them only through `rows_of`. It takes `cb_eval`, and the context
// must have no backend samplers.
TOKENDRAW_API void skip_output_layer(llama_context_params& params);

// Some neighbouring rows from llama_get_logits_ith, n_vocab elements apart. They are the head's
// rows, or the logits themselves where llama.cpp did run the layer, as it does with a LoRA on it.
TOKENDRAW_API Logits rows_of(const Head& head, std::span<const float> logits);

}  // namespace tokendraw::llama
