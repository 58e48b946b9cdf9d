// Stand-ins for llama.cpp's sampler constructors. Each reads its arguments as llama.cpp does.
#include <algorithm>
#include <climits>
#include <utility>

#include "dropin/libllama.h"
#include "dropin/member.h"
#include "dropin/models.h"

namespace tokendraw::dropin {
namespace {

constexpr std::size_t kLongestBreaker = 40;
constexpr std::int32_t kMirostatSampleSize = 100;

std::int32_t count_of(std::size_t min_keep) {
  return static_cast<std::int32_t>(std::min<std::size_t>(min_keep, INT_MAX));
}

// Returns null where llama.cpp's own sampler must be used.
template <class Describe>
llama_sampler* serve(const char* name, const void* caller, Describe describe) {
  if (!is_serving() || is_internal_call(caller)) return nullptr;
  try {
    const auto call = std::make_shared<Call>(describe());
    const std::int32_t n_vocab = call->n_vocab > 0 ? call->n_vocab : kMaxVocabulary;
    if (call->stage) call->named = call->stage;
    if (call->stage && Segment(call).request(n_vocab).stages().empty()) call->stage.reset();
    if (!call->stage && !call->selects) call->seed.reset();
    // As in llama.cpp, a question mark shows a sampler that is off.
    call->name = std::string(call->stage || call->selects ? "" : "?") + "tokendraw:" + name;
    return llama::to_sampler(std::make_unique<Member>(call));
  } catch (const std::exception& error) {
    llama::log(GGML_LOG_LEVEL_WARN,
               std::string("llama.cpp's own ") + name + " runs instead: " + error.what());
    return nullptr;
  }
}

Call temperature_step(float temperature, float range, float exponent) {
  return {.stage = Stage::temperature, .set = [=](Settings& settings) {
            settings.temperature = temperature;
            if (range <= 0) return;
            settings.dynatemp_range = range;
            settings.dynatemp_exponent = exponent;
          }};
}

Call mirostat_step(std::int32_t version, std::uint32_t seed, float tau, float eta) {
  const auto set = [=](Settings& settings) {
    settings.mirostat = version;
    settings.mirostat_tau = tau;
    settings.mirostat_eta = eta;
  };
  const Stage stage = version == 1 ? Stage::mirostat_1 : Stage::mirostat_2;
  return {.stage = stage, .set = set, .seed = seed, .selects = true};
}

// A stage with one threshold and a floor.
Call cut_step(Stage stage, float Settings::* threshold, float value, std::size_t min_keep) {
  return {.stage = stage,
          .set = [=](Settings& settings) { settings.*threshold = value; },
          .min_keep = count_of(min_keep)};
}

Call penalties_step(std::int32_t last_n, float repeat, float frequency, float presence) {
  return {.stage = Stage::penalties, .set = [=](Settings& settings) {
            settings.repeat_last_n = std::max(last_n, 0);
            settings.repeat_penalty = repeat;
            settings.frequency_penalty = frequency;
            settings.presence_penalty = presence;
          }};
}

Call dry_step(const llama_vocab* vocab, float multiplier, float base,
              const DryArguments& arguments) {
  std::vector<std::string> breakers;
  for (const char* text : arguments.breakers) {
    if (text != nullptr) breakers.emplace_back(std::string_view(text).substr(0, kLongestBreaker));
  }
  Call call{.stage = Stage::dry,
            .set = [=, allowed = arguments.allowed_length,
                    window = arguments.window](Settings& settings) {
              settings.dry_multiplier = multiplier;
              settings.dry_base = base;
              settings.dry_allowed_length = allowed;
              settings.dry_penalty_last_n = window;
              settings.dry_sequence_breakers = breakers;
            }};
  if (multiplier == 0 || arguments.window == 0) {
    call.named = std::exchange(call.stage, std::nullopt);
  } else if (!breakers.empty()) {
    call.vocabulary = shared_vocabulary(vocab);
    call.n_vocab = call.vocabulary->size();
  }
  return call;
}

}  // namespace

// Returns our sampler for the call that the last argument returns, if we can serve it.
#define TOKENDRAW_SERVE(name, ...) \
  if (llama_sampler* ours = serve(name, __builtin_return_address(0), __VA_ARGS__)) return ours

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_greedy() {
  TOKENDRAW_SERVE("greedy", [] {
    Call call = temperature_step(0, 0, 1);
    call.selects = true;
    return call;
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_greedy)();
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_dist(std::uint32_t seed) {
  TOKENDRAW_SERVE("dist", [=] { return Call{.seed = seed, .selects = true}; });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_dist)(seed);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_top_k(std::int32_t k) {
  TOKENDRAW_SERVE("top-k", [=] {
    return Call{.stage = Stage::top_k, .set = [=](Settings& settings) { settings.top_k = k; }};
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_top_k)(k);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_top_p(float p, std::size_t min_keep) {
  TOKENDRAW_SERVE("top-p", [=] {
    return cut_step(Stage::top_p, &Settings::top_p, std::clamp(p, 0.0F, 1.0F), min_keep);
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_top_p)(p, min_keep);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_min_p(float p, std::size_t min_keep) {
  TOKENDRAW_SERVE("min-p", [=] {
    return cut_step(Stage::min_p, &Settings::min_p, std::max(p, 0.0F), min_keep);
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_min_p)(p, min_keep);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_typical(float p, std::size_t min_keep) {
  TOKENDRAW_SERVE("typical", [=] {
    return cut_step(Stage::typical_p, &Settings::typical_p, std::min(p, 1.0F), min_keep);
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_typical)(p, min_keep);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_top_n_sigma(float n) {
  TOKENDRAW_SERVE("top-n-sigma", [=] {
    return Call{.stage = Stage::top_n_sigma,
                .set = [=](Settings& settings) { settings.top_n_sigma = n; }};
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_top_n_sigma)(n);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_temp(float t) {
  TOKENDRAW_SERVE("temp", [=] { return temperature_step(t, 0, 1); });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_temp)(t);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_temp_ext(float t, float delta,
                                                              float exponent) {
  TOKENDRAW_SERVE("temp-ext", [=] { return temperature_step(t, delta, exponent); });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_temp_ext)(t, delta, exponent);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_xtc(float p, float t, std::size_t min_keep,
                                                         std::uint32_t seed) {
  TOKENDRAW_SERVE("xtc", [=] {
    const auto set = [=](Settings& settings) {
      settings.xtc_probability = std::clamp(p, 0.0F, 1.0F);
      settings.xtc_threshold = std::clamp(t, 0.0F, 1.0F);
    };
    return Call{.stage = Stage::xtc, .set = set, .min_keep = count_of(min_keep), .seed = seed};
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_xtc)(p, t, min_keep, seed);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_mirostat(std::int32_t n_vocab,
                                                              std::uint32_t seed, float tau,
                                                              float eta, std::int32_t m) {
  TOKENDRAW_SERVE("mirostat", [=] {
    if (m != kMirostatSampleSize) throw Error("tokendraw estimates from 100 tokens");
    Call call = mirostat_step(1, seed, tau, eta);
    call.n_vocab = n_vocab;
    return call;
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_mirostat)(n_vocab, seed, tau, eta, m);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_mirostat_v2(std::uint32_t seed, float tau,
                                                                 float eta) {
  TOKENDRAW_SERVE("mirostat-v2", [=] { return mirostat_step(2, seed, tau, eta); });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_mirostat_v2)(seed, tau, eta);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_adaptive_p(float target, float decay,
                                                                std::uint32_t seed) {
  TOKENDRAW_SERVE("adaptive-p", [=] {
    const auto set = [=](Settings& settings) {
      settings.adaptive_target = target;
      settings.adaptive_decay = std::clamp(decay, 0.0F, 0.99F);
    };
    return Call{.stage = Stage::adaptive_p, .set = set, .seed = seed, .selects = true};
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_adaptive_p)(target, decay, seed);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_init_logit_bias(
    std::int32_t n_vocab, std::int32_t n_logit_bias, const llama_logit_bias* logit_bias) {
  TOKENDRAW_SERVE("logit-bias", [=] {
    std::vector<LogitBias> biases;
    for (const auto [token, bias] : std::span(logit_bias, std::max(n_logit_bias, 0))) {
      if (token >= 0) biases.push_back({token, bias});
    }
    return Call{.stage = Stage::logit_bias,
                .set = [biases](Settings& settings) { settings.logit_bias = biases; },
                .n_vocab = n_vocab};
  });
  return TOKENDRAW_ORIGINAL(llama_sampler_init_logit_bias)(n_vocab, n_logit_bias, logit_bias);
}

// The parameters of the last two constructors depend on the build, so they have names of their own
// in C++, and take the registers that any build may use. interface.h says why that is valid.
TOKENDRAW_STAND_IN PenaltiesConstructor init_penalties asm("llama_sampler_init_penalties");
TOKENDRAW_STAND_IN DryConstructor init_dry asm("llama_sampler_init_dry");

llama_sampler* init_penalties(Word a, Word b, float repeat, float frequency, float presence) {
  TOKENDRAW_SERVE("penalties", [=] {
    return penalties_step(served_interface().penalty_window(a, b), repeat, frequency, presence);
  });
  return TOKENDRAW_ORIGINAL_NAMED(init_penalties, "llama_sampler_init_penalties")(
      a, b, repeat, frequency, presence);
}

llama_sampler* init_dry(const llama_vocab* vocab, Word a, Word b, Word c, Word d, Word e,
                        float multiplier, float base) {
  TOKENDRAW_SERVE("dry", [=] {
    return dry_step(vocab, multiplier, base, served_interface().dry_arguments({a, b, c, d, e}));
  });
  return TOKENDRAW_ORIGINAL_NAMED(init_dry, "llama_sampler_init_dry")(vocab, a, b, c, d, e,
                                                                      multiplier, base);
}

}  // namespace tokendraw::dropin
