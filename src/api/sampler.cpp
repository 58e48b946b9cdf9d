#include "api/checks.h"
#include "api/sampler_impl.h"

namespace tokendraw {
namespace {

i32 capacity_of(std::span<Candidate> buffer) {
  return static_cast<i32>(lesser(buffer.size(), std::size_t{kMaxVocabulary} + 1));
}

}  // namespace

Task task_of(const DrawOptions& options) {
  return {.first_stage = options.first_stage,
          .last_stage = options.last_stage,
          .attempt = options.attempt,
          .logprobs = options.logprobs,
          .top_is_requested = options.logprobs == LogProbs::requested,
          .kept = options.kept.data(),
          .top = options.top.data(),
          .kept_capacity = capacity_of(options.kept),
          .top_capacity = capacity_of(options.top),
          .processed = options.processed.empty() ? nullptr : options.processed.data()};
}

Sampler::Impl::Impl(i32 largest_vocabulary, const SamplerOptions& options)
    : n_vocab(within("n_vocab", largest_vocabulary, 1, kMaxVocabulary)),
      executor(options.backend == Backend::cpu ? n_vocab : 1,
               options.backend == Backend::cpu ? checked_threads(options.threads) : 1,
               options.simd) {
  if (options.backend != Backend::cpu) device = std::make_unique<cuda::Staging>(options.backend);
}

void Sampler::Impl::check(const Sequence& sequence, const Logits& logits,
                          const DrawOptions& options) const {
  const auto size = static_cast<std::size_t>(sequence.impl().program().n_vocab);
  require_size("sampler", static_cast<std::size_t>(n_vocab), size, "tokens");
  check_logits(logits.data, logits.size > 0, logits.type);
  if (logits.stride == 0) throw Error("logits: the stride is 0");
  std::size_t n_logits = logits.ids == nullptr ? logits.size : size;
  if (logits.head != nullptr) {
    if (device) throw Error("head: on a device it needs a Batch");
    if (logits.ids != nullptr || logits.stride != 1) throw Error("hidden: the state must be dense");
    require_size("hidden", logits.size,
                 check_head(logits.head, Backend::cpu, static_cast<i32>(size)), "elements");
    n_logits = logits.head->layer().n_vocab;
  } else if (logits.ids == nullptr) {
    require_size("logits", logits.size, size, "elements");
  } else if (logits.stride == 1) {
    check_tokens("ids", {logits.ids, logits.size}, sequence.request().n_vocab());
  }
  check_mask_width(options.mask.size(), size, n_logits);
  if (!options.processed.empty())
    require_size("processed", options.processed.size(), size, "elements");
  check_options(options, !options.top.empty());
  sequence.impl().settle_seed();
}

Draw Sampler::Impl::run(int worker, Sequence& sequence, const Logits& logits,
                        const DrawOptions& options, const Trial* proposal) {
  if (device) return device->draw(sequence, logits, options, proposal);
  Task task = task_of(options);
  task.trial = proposal;
  Sequence::Impl& host = sequence.impl();
  return executor.run(worker,
                      {logits, options.mask, host.program(), host.plan(), host.state, task});
}

void Sampler::Impl::draw(std::span<BatchRow> rows, const Trial* proposal) {
  check_batch(rows, [&](const BatchRow& row) { check(*row.sequence, row.logits, row.options); });
  const auto row_at = [&](std::size_t i) -> const Logits& { return rows[i].logits; };
  executor.each_row(rows.size(), row_at, [&](int worker, std::size_t i) {
    rows[i].result = run(worker, *rows[i].sequence, rows[i].logits, rows[i].options, proposal);
  });
}

void Sampler::Impl::sample(std::span<BatchRow> rows, const Trial* proposal) {
  for (const BatchRow& row : rows) {
    if (row.sequence != nullptr) row.sequence->impl().reserve(1);
  }
  draw(rows, proposal);
  for (const BatchRow& row : rows) row.sequence->impl().advance(row.result);
}

Sampler::Sampler(std::int32_t n_vocab, const SamplerOptions& options)
    : impl_(std::make_unique<Impl>(n_vocab, options)) {}

Sampler::Sampler(Sampler&& other) noexcept = default;
Sampler& Sampler::operator=(Sampler&& other) noexcept = default;
Sampler::~Sampler() = default;

Draw Sampler::draw(Sequence& sequence, const Logits& logits, const DrawOptions& options) {
  impl_->check(sequence, logits, options);
  return impl_->run(0, sequence, logits, options, nullptr);
}

void Sampler::draw(std::span<BatchRow> rows) { impl_->draw(rows, nullptr); }

Draw Sampler::sample(Sequence& sequence, const Logits& logits, const DrawOptions& options) {
  sequence.impl().reserve(1);
  const Draw result = draw(sequence, logits, options);
  sequence.impl().advance(result);
  return result;
}

void Sampler::sample(std::span<BatchRow> rows) { impl_->sample(rows, nullptr); }

std::int32_t Sampler::n_vocab() const { return impl_->n_vocab; }
std::string_view Sampler::simd() const { return impl_->executor.simd(); }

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
    case Status::rewind:
      return "rewind";
  }
  return "unknown";
}

}  // namespace tokendraw
