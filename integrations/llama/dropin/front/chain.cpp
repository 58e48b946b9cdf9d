#include "dropin/front/chain.h"

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <utility>

#include "dropin/chains.h"
#include "dropin/front/fields.h"
#include "dropin/front/program.h"
#include "tokendraw/schema.h"

namespace tokendraw::front {
namespace {

using dropin::Call;

constexpr std::array kServersOrder{Stage::penalties, Stage::dry,       Stage::top_n_sigma,
                                   Stage::top_k,     Stage::typical_p, Stage::top_p,
                                   Stage::min_p,     Stage::xtc,       Stage::temperature};
constexpr std::int32_t kServersPenaltyWindow = 64;

std::vector<const Call*> calls_of(const llama_sampler* chain) {
  std::vector<const Call*> calls;
  for (const llama_sampler* sampler : dropin::members_of(chain)) {
    if (const auto* member = dropin::member_of(sampler)) calls.push_back(member->call().get());
  }
  return calls;
}

// Where the server has its built-in order or window, they stay unset, so that a dialect can set
// them.
Settings settings_of(const llama_sampler* chain) {
  Settings settings;
  std::vector<Stage> order;
  for (const Call* call : calls_of(chain)) {
    // The server ends a chain with the greedy sampler only as a short cut for what precedes it.
    if (!call->named || (call->selects && call->named == Stage::temperature)) continue;
    call->set(settings);
    settings.min_keep = call->min_keep.value_or(settings.min_keep);
    if (call->named != Stage::logit_bias) order.push_back(*call->named);
  }
  if (settings.mirostat == 0 && !std::ranges::equal(order, kServersOrder))
    settings.samplers = order;
  if (settings.repeat_last_n == kServersPenaltyWindow) settings.repeat_last_n.reset();
  return settings;
}

Settings overlay(const Settings& base, std::string_view overrides, const Vocabulary& vocabulary) {
  if (!default_preset().empty()) {
    return parse_settings(default_preset(), &vocabulary, {.overrides = overrides});
  }
  json::object fields = server_fields_of(base);
  // Front ends send every engine's fields, so only the request's own `dialect` may change this.
  fields["dialect"] = name_of(Dialect::llama_cpp);
  return parse_settings(json::serialize(fields), &vocabulary, {.overrides = overrides});
}

void add_member(llama_sampler* chain, Call call) {
  const auto shared = std::make_shared<const Call>(std::move(call));
  llama_sampler_chain_add(chain, llama::to_sampler(std::make_unique<dropin::Member>(shared)));
}

}  // namespace

bool was_made_with(const llama_sampler* chain, std::uint32_t seed, std::int32_t top_k) {
  return std::ranges::all_of(calls_of(chain), [&](const Call* call) {
    Settings settings{.top_k = top_k};
    call->set(settings);
    return settings.top_k == top_k && call->seed.value_or(seed) == seed;
  });
}

Request request_of(const llama_sampler* chain, std::string_view overrides,
                   const Vocabulary& vocabulary) {
  Settings servers = settings_of(chain);
  // The biases also hold the server's own bans, which no override may lift.
  const std::vector<LogitBias> biases = std::exchange(servers.logit_bias, {});
  Settings settings = overlay(servers, overrides, vocabulary);
  // The server would have built a chain of only temperature and mirostat, had it been told.
  if (settings.mirostat != 0 && servers.mirostat == 0) {
    settings = overlay({.temperature = servers.temperature}, overrides, vocabulary);
  }
  settings.logit_bias.insert(settings.logit_bias.end(), biases.begin(), biases.end());
  return {std::move(settings), vocabulary.size(), &vocabulary};
}

void replace_members(llama_sampler* chain, const Request& request, std::uint32_t seed) {
  const bool has_others = calls_of(chain).size() < dropin::members_of(chain).size();
  for (const Stage stage : request.stages()) {
    if (has_others && info_of(stage).position == Position::last) {
      throw Error(std::string(name_of(stage)) +
                  ": with tokendraw's settings it cannot follow a sampler that llama.cpp runs");
    }
  }
  // The draw would then be made by a member that has no key.
  if (has_others && request.settings().get("watermark_key") != Settings().get("watermark_key")) {
    throw Error("watermark_key: it cannot mark the text after a sampler that llama.cpp runs");
  }
  std::vector<llama_sampler*> others;
  // From the end, since each removal regroups what is left.
  for (std::int32_t i = llama_sampler_chain_n(chain) - 1; i >= 0; --i) {
    llama_sampler* sampler = llama_sampler_chain_remove(chain, i);
    if (dropin::member_of(sampler) != nullptr) {
      llama_sampler_free(sampler);
    } else {
      others.insert(others.begin(), sampler);
    }
  }
  // A chain never applies a member that is in its graph, so the graph needs a member of its own.
  add_member(chain, {.name = "tokendraw:graph"});
  add_member(chain, {.name = "tokendraw:request",
                     .seed = seed,
                     .selects = !has_others,
                     .n_vocab = request.n_vocab(),
                     .whole = request});
  for (llama_sampler* sampler : others) llama_sampler_chain_add(chain, sampler);
  if (has_others) add_member(chain, {.name = "tokendraw:dist", .seed = seed, .selects = true});
}

}  // namespace tokendraw::front
