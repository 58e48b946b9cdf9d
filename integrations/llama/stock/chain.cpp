#include "stock/chain.h"

#include <vector>

#include "llama_compat.h"
#include "tokendraw/schema.h"

namespace tokendraw::llama {
namespace {

constexpr std::int32_t kDefaultPenaltyWindow = 64;
constexpr std::int32_t kMirostatSampleSize = 100;

std::uint32_t seed_of(const Settings& settings) {
  return static_cast<std::uint32_t>(settings.seed.value_or(LLAMA_DEFAULT_SEED));
}

std::int32_t window_of(std::int32_t last_n, const StockOptions& options) {
  return last_n < 0 ? options.context_size : last_n;
}

llama_sampler* stock_bias(const Request& request) {
  std::vector<llama_logit_bias> biases;
  for (const auto [token, bias] : request.settings().logit_bias) biases.push_back({token, bias});
  return llama_sampler_init_logit_bias(request.n_vocab(), static_cast<std::int32_t>(biases.size()),
                                       biases.data());
}

llama_sampler* stock_penalties(const Request& request, const StockOptions& options) {
  const Settings& settings = request.settings();
  const bool as_llama_cpp = settings.dialect == Dialect::llama_cpp;
  if (!settings.penalize_prompt.value_or(as_llama_cpp)) return nullptr;
  // llama.cpp has no slope, decay or exempt tokens, and a front end's dialect has a window of its
  // own.
  if (settings.get("repeat_slope") != SettingValue(1.F) ||
      settings.get("repeat_decay") != SettingValue(0) ||
      settings.get("penalty_exempt_tokens") != SettingValue(std::vector<Token>()) ||
      (settings.dialect > Dialect::transformers && !settings.repeat_last_n)) {
    return nullptr;
  }
  const std::int32_t last_n =
      settings.repeat_last_n.value_or(as_llama_cpp ? kDefaultPenaltyWindow : -1);
  return init_penalties(request.n_vocab(), window_of(last_n, options), settings.repeat_penalty,
                        settings.frequency_penalty, settings.presence_penalty);
}

llama_sampler* stock_dry(const Settings& settings, const StockOptions& options) {
  if (settings.dry_rule != DryRule::llama_cpp || !settings.dry_penalize_prompt ||
      !settings.dry_breaker_ids.empty()) {
    return nullptr;
  }
  std::vector<const char*> breakers{"\n", ":", "\"", "*"};
  if (options.vocab == nullptr || settings.dry_sequence_breakers) breakers.clear();
  if (settings.dry_sequence_breakers) {
    for (const std::string& text : *settings.dry_sequence_breakers)
      breakers.push_back(text.c_str());
  }
  if (options.vocab == nullptr && !breakers.empty()) return nullptr;
  return call_dry(llama_sampler_init_dry, options.vocab, settings.dry_multiplier, settings.dry_base,
                  settings.dry_allowed_length, window_of(settings.dry_penalty_last_n, options),
                  breakers);
}

llama_sampler* stock_stage(Stage stage, const Request& request, const StockOptions& options) {
  const Settings& s = request.settings();
  switch (stage) {
    case Stage::logit_bias:
      return s.ignore_eos ? nullptr : stock_bias(request);
    case Stage::penalties:
      return stock_penalties(request, options);
    case Stage::dry:
      return stock_dry(s, options);
    case Stage::top_n_sigma:
      return llama_sampler_init_top_n_sigma(s.top_n_sigma);
    case Stage::top_k:
      return llama_sampler_init_top_k(s.top_k);
    case Stage::typical_p:
      return llama_sampler_init_typical(s.typical_p, s.min_keep);
    case Stage::top_p:
      return llama_sampler_init_top_p(s.top_p, s.min_keep);
    case Stage::min_p:
      return llama_sampler_init_min_p(s.min_p, s.min_keep);
    case Stage::xtc:
      if (!s.xtc_protected_tokens.empty()) return nullptr;
      return llama_sampler_init_xtc(s.xtc_probability, s.xtc_threshold, s.min_keep, seed_of(s));
    case Stage::temperature:
      return llama_sampler_init_temp_ext(static_cast<float>(s.temperature), s.dynatemp_range,
                                         s.dynatemp_exponent);
    case Stage::mirostat_1:
      return llama_sampler_init_mirostat(request.n_vocab(), seed_of(s), s.mirostat_tau,
                                         s.mirostat_eta, kMirostatSampleSize);
    case Stage::mirostat_2:
      return llama_sampler_init_mirostat_v2(seed_of(s), s.mirostat_tau, s.mirostat_eta);
    case Stage::adaptive_p:
      return llama_sampler_init_adaptive_p(s.adaptive_target, s.adaptive_decay, seed_of(s));
    default:
      return nullptr;
  }
}

}  // namespace

llama_sampler_ptr make_stock_chain(const Request& request, const StockOptions& options) {
  if (request.post_thinking() != nullptr) return nullptr;
  llama_sampler_ptr chain(llama_sampler_chain_init({.no_perf = true}));
  bool selects = false;
  for (const Stage stage : request.stages()) {
    llama_sampler* sampler = stock_stage(stage, request, options);
    if (sampler == nullptr) return nullptr;
    llama_sampler_chain_add(chain.get(), sampler);
    selects = info_of(stage).position == Position::last;
  }
  if (options.draws && !selects) {
    llama_sampler_chain_add(chain.get(), llama_sampler_init_dist(seed_of(request.settings())));
  }
  return chain;
}

}  // namespace tokendraw::llama
