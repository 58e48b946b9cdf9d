#include "backend/cpu/head/host_head.h"

#include <utility>

#include "backend/cpu/head/build.h"
#include "numeric/standard_floats.h"

namespace tokendraw::cpu {

HostHead::HostHead(const Matrix& weights, const Finish& finish, HeadOptions options,
                   StoredScreen screen, std::optional<ScreenFile> file)
    : weights_(weights),
      finish_(finish),
      options_(std::move(options)),
      kernel_(kernel_named(head_kernels(), options_.simd)),
      screen_(std::move(screen)),
      file_(std::move(file)) {
  set_threads(options_.threads);
  memory_ = buffer_for([&](Arena& arena) {
    for (Row& row : rows_) row.place(arena, weights_.n_rows, weights_.width);
    wanted_ = arena.take<Token>(weights_.n_rows);
  });
  if (!screen_ && !options_.calibration) first_states_.reserve(kStatesToLearnFrom * weights_.width);
  options_.calibration = nullptr;  // it may hold on to much
}

void HostHead::set_threads(i32 threads) {
  const std::scoped_lock lock(mutex_);
  if (threads_ && threads == threads_->count()) return;
  decoded_.resize(greater<std::size_t>(threads * decoding_room(weights_), decoded_.size()));
  threads_ = std::make_unique<StepThreads>(threads);
}

void HostHead::build_when_ready() {
  const std::scoped_lock lock(mutex_);
  if (first_states_.size() < kStatesToLearnFrom * weights_.width) return;
  screen_ =
      build_screen(weights_, finish_, options_, std::exchange(first_states_, std::vector<float>()));
  if (screen_ && file_) file_->save(screen_);
}

bool HostHead::holds(const Row& row, const Logits& state) const {
  for (i32 i = 0; i < weights_.width; ++i) {
    if (bits_as<u32>(row.state[i]) != bits_as<u32>(element(state.data, state.type, i)))
      return false;
  }
  return true;
}

void HostHead::set_rows(std::span<const Logits> states) {
  for (std::size_t i = 0; i < states.size(); ++i) {
    if (i < n_rows_ && holds(rows_[i], states[i])) continue;
    rows_[i].load(states[i].data, states[i].type, weights_.width);
    rows_[i].phase = Phase::expected;
    rows_[i].was_drawn = false;
  }
  n_rows_ = states.size();
}

void HostHead::expect(std::span<const Logits> states) {
  const std::scoped_lock lock(mutex_);
  set_rows(states);
}

template <class Work>
void HostHead::share_out(i32 n, i32 least, Work work) {
  // Several pieces a thread, since the others join late.
  const i32 n_pieces = threads_->count() == 1 ? 1 : clamped(n / least, 1, 4 * threads_->count());
  threads_->run(n_pieces, [&](int worker, std::size_t piece) {
    const StandardFloats standard;
    const auto edge = [=](std::size_t i) {
      return static_cast<i32>(n * static_cast<i64>(i) / n_pieces);
    };
    work(worker, edge(piece), edge(piece + 1));
  });
}

void HostHead::multiply(std::span<const float* const> states, float* const* outputs,
                        const Token* ids, i32 count) {
  share_out(count, 32, [&](int worker, i32 begin, i32 end) {
    float* buffer = decoded_.data() + worker * decoding_room(weights_);
    kernel_.multiply({weights_, states, outputs, ids, begin, end, buffer, &finish_});
  });
}

void HostHead::compute_whole(Row& first) {
  std::array<const float*, Head::kRowsAtOnce> states{};
  std::array<float*, Head::kRowsAtOnce> outputs{};
  std::size_t count = 0;
  for (Row& row : std::span(rows_).first(n_rows_)) {
    if (&row != &first && !row.is_waiting()) continue;
    states[count] = row.state;
    outputs[count++] = row.logits;
    row.phase = Phase::whole;
  }
  multiply(std::span(states).first(count), outputs.data(), nullptr, weights_.n_rows);
  n_exact_ += static_cast<i64>(count) * weights_.n_rows;
}

// Where the radius is several times the spread of the logits, nearly every token could be the best.
// A few groups show the spread.
bool HostHead::screen_helps(const ScreenedRow& row) const {
  constexpr i32 kSampled = 4;
  constexpr double kMostDeviations = 3.8;
  if (!row.query->is_usable) return false;
  if (options_.draft) return true;
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (i32 i = 0; i < kSampled; ++i) {
    const i32 group =
        static_cast<i32>(i64{weights_.n_rows} * (2 * i + 1) / (2 * kSampled) / kGroupSize);
    kernel_.bound(*screen_, {}, {&row, 1}, group, group + 1);
    const Token first = group * kGroupSize;
    for (const double bound :
         std::span(row.bounds + first, lesser(kGroupSize, weights_.n_rows - first))) {
      if (!std::isfinite(bound)) continue;
      ++count;
      sum += bound;
      squares += bound * bound;
    }
  }
  const double radius = screen_->constants->mean_radius * row.query->norm;
  return radius < kMostDeviations * std::sqrt(squares / count - (sum / count) * (sum / count));
}

void HostHead::screen(Row& first) {
  std::array<ScreenedRow, Head::kRowsAtOnce> asked{};
  std::size_t count = 0;
  for (Row& row : std::span(rows_).first(n_rows_)) {
    if (&row != &first && !row.is_waiting()) continue;
    asked[count] = row.ask(kernel_, *screen_, options_.draft);
    if (!screen_helps(asked[count])) continue;
    ++count;
    row.phase = Phase::screened;
    std::fill_n(row.exact, screen_->n_groups(), 0);
  }
  if (count == 0) return;
  share_out(screen_->n_groups(), 16, [&](int /*worker*/, i32 begin, i32 end) {
    kernel_.bound(*screen_, finish_, std::span(asked).first(count), begin, end);
  });
}

void HostHead::refine(Row& row, std::span<Token> ids) {
  if (ids.empty()) return;
  multiply({&row.state, 1}, &row.logits, ids.data(), static_cast<i32>(ids.size()));
  for (const Token id : ids) row.exact[group_of(id)] |= u64{1} << index_in_group(id);
  n_exact_ += std::ssize(ids);
}

Draw HostHead::draw(const Kernel& kernel, Scratch& scratch, const Job& job) {
  const StandardFloats standard;
  const std::scoped_lock lock(mutex_);
  const auto known = std::span(rows_).first(n_rows_);
  const auto found =
      std::ranges::find_if(known, [&](const Row& row) { return holds(row, job.logits); });
  if (found == known.end()) set_rows({&job.logits, 1});
  Row& row = found == known.end() ? rows_.front() : *found;
  if (!row.was_drawn) {
    ++n_drawn_;
    if (first_states_.size() < first_states_.capacity())
      first_states_.insert(first_states_.end(), row.state, row.state + weights_.width);
  }

  Task task = job.task;
  task.resolve(job.program);
  const ScreenPlan plan = plan_screen(job.program, task);
  const bool may_screen = screen_ && (options_.draft || plan.need != ScreenPlan::Need::whole_row);
  if (may_screen && row.phase == Phase::expected) screen(row);
  if (row.phase == Phase::expected || (row.phase == Phase::screened && !may_screen))
    compute_whole(row);
  row.was_drawn = true;

  const Logits logits(row.logits, weights_.n_rows, DType::f32);
  const Job on_row{logits, job.mask, job.program, job.plan, job.sequence, task};
  Search search{row.exact, wanted_, options_.draft};
  while (row.phase == Phase::screened && !search.is_over) {
    search = kernel.search(scratch, on_row, plan, search);
    refine(row, {wanted_, static_cast<std::size_t>(search.n_wanted)});
  }
  return kernel.run(scratch, on_row);
}

void HostHead::write_logits(std::span<const Logits> states, float* out) {
  const std::scoped_lock lock(mutex_);
  set_rows(states);
  std::array<const float*, Head::kRowsAtOnce> inputs{};
  std::array<float*, Head::kRowsAtOnce> outputs{};
  for (std::size_t i = 0; i < states.size(); ++i) {
    inputs[i] = rows_[i].state;
    outputs[i] = out + i * weights_.n_rows;
  }
  multiply(std::span(inputs).first(states.size()), outputs.data(), nullptr, weights_.n_rows);
}

void HostHead::write_bounds(const Logits& state, float* out) {
  const StandardFloats standard;
  const std::scoped_lock lock(mutex_);
  n_rows_ = 0;
  Row& row = rows_.front();
  row.load(state.data, state.type, weights_.width);
  std::fill_n(out, weights_.n_rows, kInfinity);
  if (!screen_) return;
  const ScreenedRow asked = row.ask(kernel_, *screen_, options_.draft);
  if (!row.query.is_usable) return;
  kernel_.bound(*screen_, finish_, {&asked, 1}, 0, screen_->n_groups());
  std::copy_n(row.logits, weights_.n_rows, out);
}

void HostHead::describe(Head::Info& info) {
  const std::scoped_lock lock(mutex_);
  screen_.describe(info);
  info.host_bytes += info.screen_bytes + memory_.size() +
                     (first_states_.capacity() + decoded_.size()) * sizeof(float);
  info.rows = n_drawn_;
  info.exact_logits = n_exact_;
}

}  // namespace tokendraw::cpu
