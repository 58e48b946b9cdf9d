#include "steppers.h"

#include <algorithm>

namespace tokendraw::bench {
namespace {

Request request_of(const std::string& fields, std::int32_t n_vocab, const tools::Model* model) {
  return Request::from_json(R"({"seed": 1, )" + fields + "}", n_vocab,
                            model != nullptr ? &model->vocabulary() : nullptr);
}

std::optional<tools::LlamaCppChain> chain_of(const Workload& workload) {
  return tools::LlamaCppChain::make(workload.request, std::max(workload.length, 1),
                                    workload.model != nullptr ? workload.model->vocab() : nullptr);
}

Draw checked(const Draw& result) {
  if (result.status != Status::ok && result.status != Status::rewind)
    throw Error("a row failed: " + std::string(name_of(result.status)));
  return result;
}

}  // namespace

Workload::Workload(const std::string& fields, std::int32_t n_vocab)
    : request(request_of(fields, n_vocab, nullptr)) {}

Workload::Workload(const std::string& fields, const std::string& kind, std::int32_t length)
    : model(&wide_model()),
      request(request_of(fields, kWide, model)),
      tokens(make_tokens(kind, length + tools::kMostSteps)),
      length(length) {}

Workload::Workload(const std::string& fields, const Recording& recording, std::int32_t length)
    : request(request_of(fields, static_cast<std::int32_t>(recording.rows.width()), nullptr)),
      tokens(recording.text),
      length(length) {}

Tokendraw::Tokendraw(const Workload& workload, const Rows& rows, const std::string& simd)
    : workload(workload),
      rows(rows),
      sampler(workload.request.n_vocab(), {.simd = simd}),
      sequence(workload.request, {.capacity = workload.length + tools::kMostSteps}) {
  sequence.accept_prompt(workload.prompt());
}

Draw Tokendraw::draw(std::size_t row, DrawOptions options) {
  options.mask = mask;
  return checked(sampler.draw(sequence, rows[row], options));
}

// Each cold line that the step touches costs time, so the benchmark's own look-ups come before it.
tools::Contender Tokendraw::contender(DrawOptions options) {
  options.mask = mask;
  return {.step =
              [this, options](std::size_t row) {
                const Token drawn = checked(sampler.draw(sequence, rows[row], options)).token;
                sequence.accept(next != kNoToken ? next : drawn);
              },
          .before_step = [this] { next = workload.accepted(sequence.history().size(), kNoToken); },
          .rows = &rows};
}

LlamaCpp::LlamaCpp(const Workload& workload, const Rows& rows)
    : workload(workload), rows(rows), chain(chain_of(workload).value()) {
  chain.restart(workload.prompt());
}

bool LlamaCpp::has(const Workload& workload) { return chain_of(workload).has_value(); }

tools::Contender LlamaCpp::contender() {
  return {.step =
              [this, position = workload.prompt().size()](std::size_t row) mutable {
                chain.accept(workload.accepted(position++, chain.draw(rows.data<float>(row))));
              },
          .rows = &rows};
}

}  // namespace tokendraw::bench
