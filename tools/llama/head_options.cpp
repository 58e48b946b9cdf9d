#include "llama/head_options.h"

#include "model/hub.h"
#include "options/engine_options.h"
#include "tokendraw/llama_head.hpp"

namespace tokendraw::tools {
namespace {

// Of the bytes that a token reads. Less would not repay the time that a build takes.
constexpr double kLeastSaving = 0.05;

bool saves_enough(const Model& model, const OutputLayer& layer, double share_read) {
  const double bytes = 1.0 * layer.n_vocab * static_cast<double>(layer.row_bytes);
  return bytes * (1 - share_read) >=
         kLeastSaving * static_cast<double>(llama_model_size(model.get()));
}

// Where it can be told before a screen is built.
std::optional<OutputLayer> layer_that_may_pay(const Model& model, const Request& request,
                                              bool is_draft) {
  if (!is_draft && !can_screen(request)) return std::nullopt;
  try {
    const OutputLayer layer = llama::output_layer_of(model.get());
    const double usual_bytes = (is_draft ? 1.5 : 4.5) / 8 * layer.width;
    if (saves_enough(model, layer, usual_bytes / static_cast<double>(layer.row_bytes)))
      return layer;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): llama.cpp then computes the logits
  }
  return std::nullopt;
}

}  // namespace

void HeadChoice::add_to(CLI::App& command) {
  command.add_flag("--head,!--no-head", is_on_,
                   "Draw from the hidden state; by default, where that pays");
  add_risk_option(command, risk_);
}

std::optional<Head> HeadChoice::head_for(const Model& model, const Request& request,
                                         HeadOptions options) const {
  if (is_on_ == false && risk_) throw Error("--head-risk: --no-head turns the head off");
  if (is_on_ == false) return std::nullopt;
  const bool is_asked_for = is_on_ || risk_;
  const auto layer = is_asked_for ? llama::output_layer_of(model.get())
                                  : layer_that_may_pay(model, request, options.draft);
  if (!layer) return std::nullopt;

  options.calibration = [&model, threads = options.threads] {
    return llama::calibration_states(model.get(), threads);
  };
  options.risk = options.draft ? 0 : risk_.value_or(0);
  options.cache = cache_folder() + "/screens";
  options.progress = print_progress;
  Head head(*layer, std::move(options));
  if (!is_asked_for && !saves_enough(model, *layer, head.info().expected_share))
    return std::nullopt;
  return head;
}

}  // namespace tokendraw::tools
