#include "dropin/step.h"

#include <cmath>
#include <optional>
#include <utility>

#include "dropin/chains.h"
#include "dropin/heads.h"
#include "dropin/libllama.h"
#include "dropin/logits.h"
#include "dropin/models.h"

namespace tokendraw::dropin {
namespace {

constexpr float kPlaceholder = 0x1.7D0D5Ap-100F;

bool is_budget(const llama_sampler* sampler) {
  return std::string_view(llama_sampler_name(sampler)) == "reasoning-budget";
}

// A reasoning budget does nothing until it is spent, and then bans every token but one.
bool is_idle_budget(llama_sampler* sampler) {
  if (!is_budget(sampler)) return false;
  llama_token_data entry{LLAMA_TOKEN_NULL, kPlaceholder, 0};
  llama_token_data_array probe{&entry, 1, -1, false};
  TOKENDRAW_ORIGINAL(llama_sampler_apply)(sampler, &probe);
  return entry.logit == kPlaceholder;
}

bool only_bans(const llama_sampler* sampler) {
  const std::string_view name = llama_sampler_name(sampler);
  return name == "grammar" || name == "llguidance" || is_budget(sampler);
}

// One call of a sampling loop. The loop reads its row a second time if a grammar refuses the token.
class Step {
 public:
  static inline thread_local Step* current = nullptr;

  explicit Step(llama_sampler* chain)
      : chain_(chain), drawer_(drawing_member(chain)), outer_(std::exchange(current, this)) {
    if (drawer_ != nullptr) drawer_->survivors().clear();
  }
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step() { current = outer_; }

  // For a row that no backend sampler has narrowed. Returns whether a placeholder stands for it.
  bool defer(llama_context* context, std::int32_t index) {
    deferred_.reset();
    array_ = nullptr;
    if (drawer_ == nullptr || llama_get_sampled_token_ith(context, index) != LLAMA_TOKEN_NULL)
      return false;
    const Logits row = row_to_draw_from(context, index);
    if (row.data != nullptr) deferred_ = {row};
    return deferred_.has_value();
  }

  [[nodiscard]] bool has_placeholder() const { return deferred_ && array_ == nullptr; }

  llama::DeferredRow* row_of(const llama_token_data_array& array) {
    return &array == array_ && deferred_->is_pending ? &*deferred_ : nullptr;
  }

  void before(llama_sampler* sampler, llama_token_data_array& array) {
    if (has_placeholder() && array.size == 1 && array.data->logit == kPlaceholder) {
      if (sampler != chain_ && is_idle_budget(sampler)) return;
      const Logits& row = deferred_->row;
      array.size = row.head != nullptr ? row.head->layer().n_vocab : row.size;
      drawer_->survivors().resize(array.size);
      array.data = drawer_->survivors().data();
      array_ = &array;
    }
    if (sampler == chain_ || row_of(array) == nullptr) return;
    // Bans need no logits, so a head is spared computing them all.
    if (deferred_->row.head == nullptr || !only_bans(sampler)) {
      deferred_->write_into(array);
    } else if (deferred_->mask.empty()) {
      for (Token id = 0; std::cmp_less(id, array.size); ++id) array.data[id] = {id, 0, 0};
    }
  }

  void after(const llama_sampler* sampler, llama_token_data_array& array) {
    if (&array != array_) return;
    if (sampler == chain_) {
      // The row is still pending only if the chain failed, and the loop reads an entry even then.
      if (deferred_->is_pending) deferred_->write_into(array);
      drawer_->survivors().resize(array.size);
    } else if (deferred_->is_pending) {
      note_bans(array);
    }
  }

 private:
  void note_bans(const llama_token_data_array& array) {
    mask_.assign((array.size + 31) / 32, 0);
    for (std::size_t id = 0; id < array.size; ++id)
      mask_[id / 32] |= (array.data[id].logit != -INFINITY ? 1U : 0U) << id % 32;
    deferred_->mask = mask_;
  }

  const llama_sampler* chain_;
  Member* drawer_;
  Step* outer_;
  std::optional<llama::DeferredRow> deferred_;
  const llama_token_data_array* array_ = nullptr;  // once it has room for the deferred row
  std::vector<std::uint32_t> mask_;
};

llama_token_data_array* candidates_of(CommonSampler* sampler, bool sorts = false) {
  return TOKENDRAW_ORIGINAL_NAMED(
      candidates_of, "_Z29common_sampler_get_candidatesP14common_samplerb")(sampler, sorts);
}

}  // namespace

llama::DeferredRow* deferred_row_of(const llama_token_data_array& array) {
  return Step::current != nullptr ? Step::current->row_of(array) : nullptr;
}

void before_applying(llama_sampler* sampler, llama_token_data_array& array) {
  if (Step::current != nullptr && sampler != nullptr) Step::current->before(sampler, array);
}

void after_applying(const llama_sampler* sampler, llama_token_data_array& array) {
  if (Step::current != nullptr && sampler != nullptr) Step::current->after(sampler, array);
}

#define TOKENDRAW_COMMON_SAMPLER_SAMPLE \
  "_Z21common_sampler_sampleP14common_samplerP13llama_contextib"
#define TOKENDRAW_COMMON_SAMPLER_COPY "_Z19common_sampler_copyPK14common_samplerPS_"

TOKENDRAW_STAND_IN llama_token
common_sample(CommonSampler* sampler, llama_context* context, int index,
              bool grammar_first) asm(TOKENDRAW_COMMON_SAMPLER_SAMPLE);
TOKENDRAW_STAND_IN void common_copy(const CommonSampler* source,
                                    CommonSampler* target) asm(TOKENDRAW_COMMON_SAMPLER_COPY);

llama_token common_sample(CommonSampler* sampler, llama_context* context, int index,
                          bool grammar_first) {
  const auto sample = TOKENDRAW_ORIGINAL_NAMED(common_sample, TOKENDRAW_COMMON_SAMPLER_SAMPLE);
  const Step step(is_serving() ? chain_of(sampler) : nullptr);
  return sample(sampler, context, index, grammar_first);
}

// The original copies the chain's survivors with the chain, but points the array at the
// placeholder.
void common_copy(const CommonSampler* source, CommonSampler* target) {
  TOKENDRAW_ORIGINAL_NAMED(common_copy, TOKENDRAW_COMMON_SAMPLER_COPY)(source, target);
  Member* drawer = is_serving() ? drawing_member(chain_of(target)) : nullptr;
  if (drawer != nullptr && !drawer->survivors().empty()) {
    llama_token_data_array& array = *candidates_of(target);
    array.data = drawer->survivors().data();
    array.size = drawer->survivors().size();
  }
}

TOKENDRAW_STAND_IN float* llama_get_sampled_logits_ith(llama_context* ctx, std::int32_t i) {
  static float placeholder = kPlaceholder;
  note_logits_read();
  float* narrowed = TOKENDRAW_ORIGINAL(llama_get_sampled_logits_ith)(ctx, i);
  const bool defers =
      narrowed == nullptr && Step::current != nullptr && Step::current->defer(ctx, i);
  return defers ? &placeholder : narrowed;
}

TOKENDRAW_STAND_IN std::uint32_t llama_get_sampled_logits_count_ith(llama_context* ctx,
                                                                    std::int32_t i) {
  if (Step::current != nullptr && Step::current->has_placeholder()) return 1;
  return TOKENDRAW_ORIGINAL(llama_get_sampled_logits_count_ith)(ctx, i);
}

// The original's calls within libllama may not reach our stand-ins, so it never gets a placeholder
// or a hidden state.
TOKENDRAW_STAND_IN llama_token llama_sampler_sample(llama_sampler* smpl, llama_context* ctx,
                                                    std::int32_t idx) {
  if (wants_heads() && head_of(ctx) != nullptr) llama_get_logits_ith(ctx, idx);
  if (Step step(smpl); is_serving() &&
                       TOKENDRAW_ORIGINAL(llama_get_sampled_logits_ith)(ctx, idx) == nullptr &&
                       step.defer(ctx, idx)) {
    llama_token_data entry{0, kPlaceholder, 0};
    llama_token_data_array array{&entry, 1, -1, false};
    llama_sampler_apply(smpl, &array);
    const llama_token token = array.data[array.selected].id;
    llama_sampler_accept(smpl, token);
    return token;
  }
  return TOKENDRAW_ORIGINAL(llama_sampler_sample)(smpl, ctx, idx);
}

}  // namespace tokendraw::dropin
