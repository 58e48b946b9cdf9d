// Stand-ins for the calls that change a chain or look into it. The chain stays llama.cpp's own, and
// so does every member that we do not serve.
#include "dropin/chains.h"

#include "dropin/libllama.h"
#include "dropin/step.h"

namespace tokendraw::dropin {

Member* member_of(const llama_sampler* sampler) {
  return static_cast<Member*>(llama::chain_member_of(sampler));
}

namespace {

// 0 for a sampler that is no chain, and in a program that is left alone.
std::int32_t size_of_chain(llama_sampler* chain) {
  return is_serving() && llama_sampler_chain_get(chain, -1) != nullptr
             ? llama_sampler_chain_n(chain)
             : 0;
}

}  // namespace

Member* drawing_member(llama_sampler* chain) {
  Member* member = nullptr;
  for (std::int32_t i = 0, size = size_of_chain(chain); i < size; ++i) {
    member = member_of(llama_sampler_chain_get(chain, i));
    if (member == nullptr) return nullptr;
    // The chain is about to call each in turn, and the model has pushed them out of the caches.
    __builtin_prefetch(member);
    __builtin_prefetch(&member->place());
  }
  return member != nullptr && member->segment().selects() ? member : nullptr;
}

std::vector<llama_sampler*> members_of(const llama_sampler* sampler) {
  auto* chain = const_cast<llama_sampler*>(sampler);
  std::vector<llama_sampler*> members(size_of_chain(chain));
  for (std::int32_t i = 0; llama_sampler*& member : members) {
    member = llama_sampler_chain_get(chain, i++);
  }
  return members;
}

namespace {

// Joins neighbouring members of ours into segments, in nested chains too. Each xtc sampler after
// the first starts a new stream, since they usually share a seed. Returns `n_xtc` plus the chain's
// own.
std::uint32_t regroup(const llama_sampler* chain, std::uint32_t n_xtc = 0) {
  const std::vector<llama_sampler*> samplers = members_of(chain);
  for (std::size_t first = 0; first < samplers.size();) {
    Segment segment;
    Member::Place place;
    std::size_t end = first;
    for (; end < samplers.size(); ++end) {
      const Member* member = member_of(samplers[end]);
      if (member == nullptr || !segment.can_take(*member->call())) break;
      segment.add(member->call());
      if (member->call()->stage == Stage::xtc) place.stream = n_xtc++;
      const bool is_settled =
          place.historian != nullptr && place.historian->call()->reads_history();
      if (member->takes_tokens() && !is_settled) place.historian = member;
    }
    for (std::size_t i = first; i < end; ++i) {
      place.starts_chain = i == 0;
      place.ends_segment = i + 1 == end;
      member_of(samplers[i])->join(segment, place);
    }
    if (end == first) n_xtc = regroup(samplers[end++], n_xtc);
    first = end;
  }
  return n_xtc;
}

class Nesting {
 public:
  Nesting() { ++depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

  [[nodiscard]] bool is_outermost() const { return depth_ == 1; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace

TOKENDRAW_STAND_IN void llama_sampler_chain_add(llama_sampler* chain, llama_sampler* smpl) {
  TOKENDRAW_ORIGINAL(llama_sampler_chain_add)(chain, smpl);
  regroup(chain);
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_chain_remove(llama_sampler* chain, std::int32_t i) {
  llama_sampler* removed = TOKENDRAW_ORIGINAL(llama_sampler_chain_remove)(chain, i);
  if (Member* member = member_of(removed)) member->leave();
  regroup(chain);
  return removed;
}

TOKENDRAW_STAND_IN llama_sampler* llama_sampler_clone(const llama_sampler* smpl) {
  llama_sampler* clone = TOKENDRAW_ORIGINAL(llama_sampler_clone)(smpl);
  regroup(clone);
  return clone;
}

// A member that a program takes out of its chain and applies runs its own stage, and no other.
TOKENDRAW_STAND_IN void llama_sampler_apply(llama_sampler* smpl, llama_token_data_array* cur_p) {
  const auto apply = TOKENDRAW_ORIGINAL(llama_sampler_apply);
  const Nesting nesting;
  if (!nesting.is_outermost()) return apply(smpl, cur_p);
  before_applying(smpl, *cur_p);
  if (Member* member = member_of(smpl)) {
    const Segment segment = member->segment();
    const Member::Place place = member->place();
    member->leave();
    apply(smpl, cur_p);
    member->join(segment, place);
  } else {
    apply(smpl, cur_p);
  }
  after_applying(smpl, *cur_p);
}

TOKENDRAW_STAND_IN std::uint32_t llama_sampler_get_seed(const llama_sampler* smpl) {
  const auto get_seed = TOKENDRAW_ORIGINAL(llama_sampler_get_seed);
  if (Member* member = member_of(smpl)) {
    return member->call()->selects && member->call()->seed ? member->seed() : LLAMA_DEFAULT_SEED;
  }
  const std::vector<llama_sampler*> members = members_of(smpl);
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    const std::uint32_t seed = llama_sampler_get_seed(*member);
    if (seed != LLAMA_DEFAULT_SEED) return seed;
  }
  return get_seed(smpl);
}

}  // namespace tokendraw::dropin
