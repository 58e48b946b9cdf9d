#include "dropin/front/sampler.h"

#include <atomic>
#include <cstdio>

#include "dropin/front/body.h"
#include "dropin/front/chain.h"
#include "dropin/front/program.h"
#include "dropin/front/ticket.h"
#include "dropin/heads.h"
#include "dropin/libllama.h"
#include "dropin/models.h"

namespace tokendraw::front {
namespace {

// How `common_params_sampling` starts in every supported build. No installed header declares it, so
// this is checked against the first chain that the server makes.
struct SamplingParams {
  std::uint32_t seed;
  std::int32_t n_prev;
  std::int32_t n_probs;
  std::int32_t min_keep;
  std::int32_t top_k;
};

using dropin::CommonSampler;

#define TOKENDRAW_COMMON_SAMPLER_INIT \
  "_Z19common_sampler_initPK11llama_modelR22common_params_sampling"
constexpr const char* kCommonSamplerFree = "_Z19common_sampler_freeP14common_sampler";

std::atomic<bool> is_redeeming = false;
std::int32_t default_top_k = 0;

void free_sampler(CommonSampler* sampler) {
  TOKENDRAW_ORIGINAL_NAMED(free_sampler, kCommonSamplerFree)(sampler);
}

// The server makes samplers with its default settings while it loads its model.
void start(const llama_model* model, const SamplingParams& params, llama_sampler* chain) {
  const char* obstacle = nullptr;
  if (!was_made_with(chain, params.seed, params.top_k)) {
    obstacle =
        "this llama-server keeps its sampling settings in a way that tokendraw does not know";
  } else if (uses_tls()) {
    obstacle = "the front cannot read requests that come over TLS";
  }
  const std::string& defaults = default_request();
  if (obstacle != nullptr) {
    if (!defaults.empty()) dropin::refuse(std::string("--request: ") + obstacle);
    std::fprintf(stderr, "tokendraw: %s, so only llama-server's own settings apply\n", obstacle);
    return;
  }
  try {
    if (!defaults.empty()) {
      if (!can_read_defaults()) throw Error("it must hold a JSON object");
      request_of(chain, defaults, dropin::shared_vocabulary(llama_model_get_vocab(model)));
    }
  } catch (const Error& error) {
    dropin::refuse(std::string("--request: ") + error.what());
  }
  default_top_k = params.top_k;
  is_redeeming = true;
  std::fputs("tokendraw: requests may hold any of tokendraw's settings\n", stderr);
}

void redeem(Ticket& ticket, const llama_model* model, std::uint32_t seed, llama_sampler* chain) {
  const Request request =
      request_of(chain, ticket.settings, dropin::shared_vocabulary(llama_model_get_vocab(model)));
  for (const auto& [setting, reason] : request.inactive()) {
    if (ticket.names.contains(setting)) ticket.warn(std::string(setting) + " is off: " + reason);
  }
  // The server takes a seed's low 32 bits, and counts up from it for the choices of one request.
  const std::uint32_t choice = ticket.n_samplers++;
  const auto given =
      static_cast<std::uint32_t>(request.settings().seed.value_or(LLAMA_DEFAULT_SEED));
  replace_members(chain, request, given != LLAMA_DEFAULT_SEED ? given + choice : seed);
}

}  // namespace

bool redeems_tickets() { return is_redeeming; }

TOKENDRAW_STAND_IN CommonSampler* init_sampler(
    const llama_model* model, SamplingParams& params) asm(TOKENDRAW_COMMON_SAMPLER_INIT);

// The server answers what this throws with status 400 and the message.
CommonSampler* init_sampler(const llama_model* model, SamplingParams& params) {
  const auto init = TOKENDRAW_ORIGINAL_NAMED(init_sampler, TOKENDRAW_COMMON_SAMPLER_INIT);
  dropin::add_head(model);
  if (!is_llama_server()) return init(model, params);
  const std::shared_ptr<Ticket> ticket = is_redeeming ? Ticket::find(params.top_k) : nullptr;
  if (ticket) params.top_k = ticket->top_k.value_or(default_top_k);
  std::unique_ptr<CommonSampler, decltype(&free_sampler)> sampler(init(model, params),
                                                                  free_sampler);
  if (sampler == nullptr) return nullptr;
  llama_sampler* chain = dropin::chain_of(sampler.get());

  // A library that binds its own calls hides those at load time from us. The first that we see is
  // then a request's, and must not be taken for the defaults.
  static std::atomic<bool> is_first = true;
  if (is_first.exchange(false) &&
      dropin::is_same_library(__builtin_return_address(0), reinterpret_cast<void*>(init))) {
    start(model, params, chain);
  }
  if (ticket) redeem(*ticket, model, params.seed, chain);
  return sampler.release();
}

}  // namespace tokendraw::front
