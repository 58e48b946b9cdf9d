#include "api/c/rows.h"

using namespace tokendraw;
using namespace tokendraw::capi;

namespace {

// Calls work(the sampler, the translated rows).
template <class Work>
tokendraw_result run_rows(const char* function, tokendraw_sampler* handle, tokendraw_row* rows,
                          size_t n_rows, const Work& work) {
  return guard(function, [&] {
    tokendraw_sampler& sampler = required(handle, "sampler");
    sampler.batch.resize(n_rows);
    run_batch(rows, "rows", std::span(sampler.batch),
              [&](auto ours) { work(sampler.value, ours); });
  });
}

}  // namespace

tokendraw_result tokendraw_sampler_new(int32_t n_vocab, const tokendraw_sampler_options* options,
                                       tokendraw_sampler** out) {
  return create(__func__, out, [&] { return Sampler(n_vocab, options_of(options)); });
}

void tokendraw_sampler_free(tokendraw_sampler* sampler) { delete sampler; }

tokendraw_result tokendraw_draw(tokendraw_sampler* sampler, tokendraw_row* rows, size_t n_rows) {
  return run_rows(__func__, sampler, rows, n_rows, [](Sampler& on, auto ours) { on.draw(ours); });
}

tokendraw_result tokendraw_sample(tokendraw_sampler* sampler, tokendraw_row* rows, size_t n_rows) {
  return run_rows(__func__, sampler, rows, n_rows, [](Sampler& on, auto ours) { on.sample(ours); });
}

tokendraw_result tokendraw_propose(tokendraw_sampler* sampler, tokendraw_row* rows, size_t n_rows,
                                   int32_t n_drafted) {
  return run_rows(__func__, sampler, rows, n_rows,
                  [=](Sampler& on, auto ours) { propose(on, ours, n_drafted); });
}

tokendraw_result tokendraw_verify(tokendraw_sampler* sampler, tokendraw_draft* drafts,
                                  size_t n_drafts, int32_t mode) {
  return guard(__func__, [&] {
    required(sampler, "sampler").drafts.resize(n_drafts);
    run_batch(drafts, "drafts", std::span(sampler->drafts),
              [&](auto ours) { verify(sampler->value, ours, verification_of(mode)); });
  });
}

const char* tokendraw_sampler_simd(const tokendraw_sampler* sampler) {
  return sampler->simd.c_str();
}

const char* tokendraw_status_name(int32_t status) {
  static_assert(TOKENDRAW_STATUS_REWIND == static_cast<int>(Status::rewind));
  // Status names are string literals, so they end in a zero.
  return name_of(static_cast<Status>(status)).data();
}
