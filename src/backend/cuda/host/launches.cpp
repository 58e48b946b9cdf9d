// Turns a batch's calls into launches.
#include "backend/cuda/host/device.h"
#include "backend/head_impl.h"

namespace tokendraw::cuda {
namespace {

// The steps' own scratch comes first.
void place_rounds(Arena& arena, RoundLaunch& launch, i32 n_vocab, i32 n_sequences) {
  arena.take<std::byte>(static_cast<i64>(Device::scratch_bytes(n_vocab, n_sequences)));
  launch.progress = arena.take<Progress>(n_sequences);
  launch.jobs = arena.take<RowJob>(n_sequences);
  launch.draws = arena.take<Draw>(n_sequences);
}

}  // namespace

std::size_t Device::scratch_bytes(i32 n_vocab, i32 n_rows) {
  return RowLayout::of(n_vocab).row_bytes *
         static_cast<std::size_t>(lesser(n_rows, kMostRowsAtOnce));
}

std::size_t Device::verify_scratch_bytes(i32 n_vocab, i32 n_sequences) {
  Arena measure;
  RoundLaunch launch;
  place_rounds(measure, launch, n_vocab, n_sequences);
  return measure.size();
}

Shape Device::shape_for(DType type, i32 n_rows) const {
  const Limits limits = runtime_->limits();
  Shape shape{.most_groups_alone = limits.most_groups_alone, .shared_bytes = sizeof(Shared)};
  const i32 most = lesser(ceil_div(n_vocab_ * static_cast<i32>(size_of(type)), limits.least_share),
                          kMostBlocksPerRow);
  for (i32 n_blocks = 2; n_blocks <= most; ++n_blocks) {
    if (n_rows <= limits.rows_at_once[static_cast<std::size_t>(n_blocks)])
      shape.n_blocks = n_blocks;
  }
  if (options_.blocks_per_row > 0) shape.n_blocks = options_.blocks_per_row;

  const u32 with_groups = shape.shared_bytes + RowLayout::of(n_vocab_).overlay;
  shape.groups_in_shared = with_groups <= limits.shared_bytes;
  if (shape.groups_in_shared) shape.shared_bytes = with_groups;
  shape.clustered = limits.has_clusters && shape.n_blocks > 1 && shape.groups_in_shared;
  return shape;
}

StepLaunch Device::launch_of(const BatchStep& given) const {
  BatchStep step = completed(given, n_vocab_);
  // A head's scratch comes before all the other.
  step.scratch = static_cast<std::byte*>(step.scratch) + scratch_bytes_of(step.head, step.n_rows);
  StepLaunch launch{.logits = static_cast<const std::byte*>(step.logits),
                    .row_bytes = step.row_stride * static_cast<i64>(size_of(step.type)),
                    .masks = step.masks,
                    .row_slots = step.slots,
                    .n_vocab = n_vocab_,
                    .type = step.type,
                    .mask_stride = step.mask_stride,
                    .shape = shape_for(step.head != nullptr ? DType::f32 : step.type, step.n_rows),
                    .slots = slots_,
                    .layout = RowLayout::of(n_vocab_),
                    .arrivals = arrivals_,
                    .step = step};
  // A head's rows lie in the order of the launch's, and so must their masks.
  const bool copies_masks = step.mask_words < mask_words(n_vocab_) || step.head != nullptr;
  if (step.masks != nullptr && copies_masks && step.n_rows > 0) {
    launch.masks_are_padded = true;
    launch.masks =
        reinterpret_cast<const u32*>(static_cast<std::byte*>(step.scratch) + launch.layout.mask);
    launch.mask_stride = launch.layout.row_bytes / sizeof(u32);
  }
  launch.share = ceil_div(ceil_div(n_vocab_, kGroupSize), 4 * launch.shape.n_blocks) * 4;
  launch.runs_all = step.first_stage == 0 && step.last_stage >= Program::kMostStages;
  const bool has_outputs =
      step.logprobs == LogProbs::final || step.kept_size > 0 || step.processed != nullptr;
  const bool scores = step.given != nullptr || step.entropies != nullptr;
  launch.token_only = !scores && launch.runs_all && (step.row_options != nullptr || !has_outputs);
  launch.may_weigh = launch.token_only && launch.shape.groups_in_shared && n_weighing_ > 0;
  return launch;
}

template <class Launch>
void Device::launch_rows(Launch launch, i32 n_rows, Stream stream) {
  for (launch.first_row = 0; launch.first_row < n_rows; launch.first_row += kMostRowsAtOnce) {
    const i32 count = lesser(n_rows - launch.first_row, kMostRowsAtOnce);
    if constexpr (std::is_same_v<Launch, StepLaunch>) {
      if (launch.masks_are_padded) {
        const PadLaunch pad{launch};
        runtime_->launch(&pad, count, stream);
      }
      if (const Head* head = launch.step.head) {
        std::byte* scratch =
            static_cast<std::byte*>(launch.step.scratch) - head->scratch_bytes(launch.step.n_rows);
        const StepLaunch narrowed = head->impl().device->narrow(*runtime_, launch, count, scratch);
        runtime_->launch(&narrowed, count, stream);
        continue;
      }
    }
    runtime_->launch(&launch, count, stream);
  }
}

void Device::step(const BatchStep& step, const Trial* proposal) {
  make_room(step.accept ? 1 : 0, step.stream);
  StepLaunch launch = launch_of(step);
  if (proposal != nullptr) {
    launch.proposes = true;
    launch.proposal = *proposal;
    launch.token_only = false;
  }
  launch_rows(launch, step.n_rows, step.stream);
}

void Device::verify(const BatchDrafts& drafts, Verification mode) {
  make_room(drafts.draft_length + 1, drafts.stream);
  RoundLaunch rounds{.drafts = drafts, .mode = mode, .slots = slots_};
  StepLaunch steps = launch_of(step_for(drafts));
  Arena arena(static_cast<std::byte*>(steps.step.scratch));
  place_rounds(arena, rounds, n_vocab_, drafts.n_sequences);
  steps.jobs = rounds.jobs;
  steps.token_only &= mode == Verification::shared_noise;
  steps.step.draws = rounds.draws;

  launch_rows(rounds, drafts.n_sequences, drafts.stream);
  rounds.begins = false;
  for (i32 i = 0; i < Round<>::most_steps(mode, drafts.draft_length); ++i) {
    launch_rows(steps, drafts.n_sequences, drafts.stream);
    launch_rows(rounds, drafts.n_sequences, drafts.stream);
  }
}

void Device::roll_back(i32 slot, i32 count, Stream stream) {
  launch_rows(AmendLaunch{.slots = slots_, .first_slot = slot, .roll_back = count}, 1, stream);
}

void Device::accept(const Token* tokens, const i32* slots, i32 n_rows, Stream stream) {
  make_room(1, stream);
  launch_rows(AmendLaunch{.slots = slots_, .row_slots = slots, .tokens = tokens}, n_rows, stream);
}

}  // namespace tokendraw::cuda
