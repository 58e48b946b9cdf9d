#include <atomic>
#include <string>

#include "api/checks.h"
#include "api/sampler_impl.h"

namespace tokendraw {
namespace {

cpu::Kernel kernel_named(std::string_view name) {
  std::string known;
  for (const cpu::Kernel& kernel : cpu::kernels()) {
    if (name.empty() || name == kernel.name) return kernel;
    known += (known.empty() ? "" : ", ") + std::string(kernel.name);
  }
  throw Error("simd: \"" + std::string(name) + "\" is not a target of this processor (" + known +
              ")");
}

i32 capacity_of(std::span<Candidate> buffer) {
  return static_cast<i32>(lesser(buffer.size(), std::size_t{kMaxVocabulary} + 1));
}

const u32* mask_of(const DrawOptions& options) {
  return options.mask.empty() ? nullptr : options.mask.data();
}

}  // namespace

u64 next_batch_mark() {
  static std::atomic<u64> batches = 0;
  return ++batches;
}

Task task_of(const DrawOptions& options) {
  return {.first_stage = options.first_stage,
          .last_stage = options.last_stage,
          .attempt = options.attempt,
          .logprobs = options.logprobs,
          .kept = options.kept.data(),
          .top = options.top.data(),
          .kept_capacity = capacity_of(options.kept),
          .top_capacity = capacity_of(options.top),
          .processed = options.processed.empty() ? nullptr : options.processed.data()};
}

Sampler::Impl::Impl(i32 largest_vocabulary, const SamplerOptions& options)
    : n_vocab(within("n_vocab", largest_vocabulary, 1, kMaxVocabulary)),
      kernel(kernel_named(options.simd)),
      workers(within("threads", options.threads, 1, kMostThreads)) {
  if (options.backend != Backend::cpu) {
    device = std::make_unique<cuda::Staging>(options.backend);
    return;
  }
  scratch.reserve(static_cast<std::size_t>(options.threads));
  for (i32 i = 0; i < options.threads; ++i) scratch.emplace_back(n_vocab);
}

void Sampler::Impl::check(const Sequence& sequence, const Logits& logits,
                          const DrawOptions& options) const {
  const auto size = static_cast<std::size_t>(sequence.request().n_vocab());
  require_size("sampler", static_cast<std::size_t>(n_vocab), size, "tokens");
  check_logits(logits.data, logits.size > 0, logits.type);
  if (logits.ids == nullptr) {
    require_size("logits", logits.size, size, "elements");
  } else {
    check_tokens("ids", {logits.ids, logits.size}, sequence.request().n_vocab());
  }
  if (!options.mask.empty())
    require_size("mask", options.mask.size(), ceil_div(size, std::size_t{32}), "words");
  if (!options.processed.empty())
    require_size("processed", options.processed.size(), size, "elements");
  check_options(options, !options.top.empty());
  sequence.impl().settle_seed();
}

Draw Sampler::Impl::run(int worker, Sequence& sequence, const Logits& logits, const u32* mask,
                        const Task& task) {
  Sequence::Impl& state = sequence.impl();
  return kernel.run(scratch[static_cast<std::size_t>(worker)],
                    {logits, mask, state.program(), state.state, task});
}

void Sampler::Impl::draw(std::span<BatchRow> rows, const Trial* proposal) {
  check_batch(rows, [&](const BatchRow& row) { check(*row.sequence, row.logits, row.options); });
  if (device) {
    for (BatchRow& row : rows)
      row.result = device->draw(*row.sequence, row.logits, row.options, proposal);
    return;
  }
  workers.run(rows.size(), [&](int worker, std::size_t i) {
    BatchRow& row = rows[i];
    Task task = task_of(row.options);
    task.trial = proposal;
    row.result = run(worker, *row.sequence, row.logits, mask_of(row.options), task);
  });
}

void Sampler::Impl::sample(std::span<BatchRow> rows, const Trial* proposal) {
  for (const BatchRow& row : rows) {
    if (row.sequence != nullptr) row.sequence->impl().reserve(1);
  }
  draw(rows, proposal);
  for (const BatchRow& row : rows) {
    if (row.result.status == Status::ok) row.sequence->impl().state.accept(row.result.token);
  }
}

Sampler::Sampler(std::int32_t n_vocab, const SamplerOptions& options)
    : impl_(std::make_unique<Impl>(n_vocab, options)) {}

Sampler::Sampler(Sampler&& other) noexcept = default;
Sampler& Sampler::operator=(Sampler&& other) noexcept = default;
Sampler::~Sampler() = default;

Draw Sampler::draw(Sequence& sequence, const Logits& logits, const DrawOptions& options) {
  impl_->check(sequence, logits, options);
  if (impl_->device) return impl_->device->draw(sequence, logits, options);
  return impl_->run(0, sequence, logits, mask_of(options), task_of(options));
}

void Sampler::draw(std::span<BatchRow> rows) { impl_->draw(rows, nullptr); }

Draw Sampler::sample(Sequence& sequence, const Logits& logits, const DrawOptions& options) {
  sequence.impl().reserve(1);
  const Draw result = draw(sequence, logits, options);
  if (result.status == Status::ok) sequence.impl().state.accept(result.token);
  return result;
}

void Sampler::sample(std::span<BatchRow> rows) { impl_->sample(rows, nullptr); }

std::int32_t Sampler::n_vocab() const { return impl_->n_vocab; }
std::string_view Sampler::simd() const { return impl_->kernel.name; }

std::vector<std::string_view> simd_targets() {
  std::vector<std::string_view> names;
  for (const cpu::Kernel& kernel : cpu::kernels()) names.push_back(kernel.name);
  return names;
}

std::string_view name_of(Status status) {
  switch (status) {
    case Status::ok:
      return "ok";
    case Status::nan:
      return "nan";
    case Status::no_candidate:
      return "no_candidate";
    case Status::history_full:
      return "history_full";
    case Status::no_sequence:
      return "no_sequence";
    case Status::bad_draft:
      return "bad_draft";
  }
  return "unknown";
}

}  // namespace tokendraw
