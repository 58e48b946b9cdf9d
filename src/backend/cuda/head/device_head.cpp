#include "backend/cuda/head/device_head.h"

namespace tokendraw::cuda {

DeviceHead::DeviceHead(Backend backend, const Matrix& weights, const Finish& finish, bool is_draft)
    : runtime_(backend == Backend::cuda ? hardware_runtime() : emulated_runtime()),
      rows_{.weights = weights, .finish = finish, .is_draft = is_draft} {
  Arena measure;
  [[maybe_unused]] const HeadRow row(measure, weights.n_rows, weights.width);
  rows_.row_bytes = static_cast<i64>(measure.size());
}

DeviceHead::HostCopy DeviceHead::download() const {
  const Matrix& weights = rows_.weights;
  HostCopy copy{
      Buffer((weights.n_rows - 1) * weights.row_bytes + weights.width * size_of(weights.type)),
      std::vector<float>(rows_.finish.bias != nullptr ? weights.n_rows : 0), weights, rows_.finish};
  runtime_->download(copy.memory.data(), weights.data, copy.memory.size(), nullptr);
  copy.weights.data = copy.memory.data();
  if (copy.bias.empty()) return copy;
  runtime_->download(copy.bias.data(), rows_.finish.bias, copy.bias.size() * sizeof(float),
                     nullptr);
  copy.finish.bias = copy.bias.data();
  return copy;
}

void DeviceHead::upload(const cpu::StoredScreen& screen) {
  if (!screen) return;
  screen.describe(info_);
  screen_ = DeviceMemory(*runtime_, screen.memory().size());
  runtime_->upload(screen_.data(), screen.memory().data(), screen_.size(), nullptr);
  // Later calls may come on any stream.
  runtime_->wait(nullptr);
  rows_.screen = *screen;
  Arena arena(screen_.data());
  rows_.screen.place(arena);
}

std::size_t DeviceHead::scratch_bytes(i32 n_rows) const {
  Arena measure;
  measure.take<std::byte>(rows_.row_bytes * lesser(n_rows, kMostRowsAtOnce));
  measure.take<RowJob>(n_rows);
  return measure.size();
}

void DeviceHead::write_logits(const Logits& hidden, i64 count, float* out, Stream stream) const {
  ProductLaunch launch{rows_};
  StepLaunch& of = launch.rows.of;
  of.logits = static_cast<const std::byte*>(hidden.data);
  of.type = hidden.type;
  of.row_bytes = rows_.weights.width * static_cast<i64>(size_of(hidden.type));
  for (; of.first_row < count; of.first_row += kMostRowsAtOnce) {
    launch.rows.count = static_cast<i32>(lesser<i64>(count - of.first_row, kMostRowsAtOnce));
    launch.n_slices = ceil_div(runtime_->limits().blocks_at_once, launch.rows.count);
    launch.out = out + i64{of.first_row} * rows_.weights.n_rows;
    runtime_->launch(&launch, launch.n_slices * launch.rows.count, stream);
  }
}

StepLaunch DeviceHead::narrow(Runtime& runtime, const StepLaunch& launch, i32 count,
                              std::byte* scratch) const {
  HeadRows rows = rows_;
  rows.of = launch;
  rows.count = count;
  rows.scratch = scratch;
  auto* jobs = reinterpret_cast<RowJob*>(scratch + rows.row_bytes *
                                                       lesser(launch.step.n_rows, kMostRowsAtOnce));
  StepLaunch step = launch;
  step.logits = scratch;
  step.row_bytes = rows.row_bytes;
  step.type = DType::f32;
  step.jobs = jobs;

  const i32 n_slices = ceil_div(runtime.limits().blocks_at_once, count);
  const auto queue = [&](const auto& kernel, i32 n_blocks) {
    runtime.launch(&kernel, n_blocks, launch.step.stream);
  };
  const auto multiply = [&](ProductLaunch::Kind kind) {
    queue(ProductLaunch{rows, kind, n_slices}, n_slices * count);
  };
  const bool has_screen = rows.screen.bits > 0;
  if (has_screen) multiply(ProductLaunch::Kind::transform);
  queue(QueryLaunch{rows, jobs}, count);
  if (!has_screen) {
    multiply(ProductLaunch::Kind::wanted_logits);
    return step;
  }
  queue(BoundLaunch{rows, n_slices}, n_slices * count);
  SearchLaunch search{rows, step};
  search.step.shape = shape_of(search);
  search.step.share = ceil_div(launch.n_vocab, 4 * kGroupSize) * 4;
  search.step.may_weigh = false;
  for (i32 round = 0; round < (rows.is_draft ? 1 : 2); ++round) {
    search.is_last = round == 1;
    queue(search, count);
    multiply(ProductLaunch::Kind::wanted_logits);
  }
  return step;
}

void DeviceHead::describe(Head::Info& info) const {
  info.bits = info_.bits;
  info.expected_share = info_.expected_share;
  info.screen_bytes = info.device_bytes = screen_.size();
  info.host_bytes += sizeof(DeviceHead);
}

}  // namespace tokendraw::cuda
