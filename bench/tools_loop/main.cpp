// Times the sampling loop of llama-server and llama-cli, from the context's row to the accepted
// token. The loop reaches the drop-in only if that is preloaded, so this is a program of its
// own.
//
// Its arguments are a request's fields, a shape of rows, and the seconds to spend. It prints the
// microseconds of the drop-in's chain, of llama.cpp's own, and of one read of the row.
#include <llama-common/sampling.h>

#include <cstdio>

#include "llama_routes.h"
#include "timing/one_read.h"
#include "tools_loop/empty_model.h"

namespace tokendraw::bench {
namespace {

// Its rows are a copy of these.
llama_context_ptr context_with(llama_model* model, const Rows& rows) {
  llama_context_ptr context(llama_init_from_model(model, tools::context_params(256, 1)));
  std::vector<llama_token> tokens(rows.count());
  std::vector<std::int8_t> wanted(rows.count(), 1);
  llama_batch batch = llama_batch_get_one(tokens.data(), static_cast<std::int32_t>(rows.count()));
  batch.logits = wanted.data();
  if (context == nullptr || llama_decode(context.get(), batch) != 0)
    throw Error("llama.cpp cannot run the empty model");
  std::copy_n(rows.data<float>(), rows.count() * rows.width(), llama_get_logits(context.get()));
  return context;
}

// llama.cpp's sampler, around that maker's members.
common_sampler_ptr sampler_of(const llama_model* model, Maker maker, const Workload& workload) {
  common_params_sampling params;
  params.samplers.clear();
  common_sampler_ptr sampler(common_sampler_init(model, params));
  llama_sampler* chain = common_sampler_get(sampler.get());
  while (llama_sampler_chain_n(chain) > 0) llama_sampler_free(llama_sampler_chain_remove(chain, 0));
  const llama_sampler_ptr made = make_chain(maker, workload);
  while (llama_sampler_chain_n(made.get()) > 0)
    llama_sampler_chain_add(chain, llama_sampler_chain_remove(made.get(), 0));
  return sampler;
}

void run(const std::string& fields, const std::string& shape, double seconds) {
  const Workload workload(fields, kWide);
  const Rows given = make_rows(shape, kWide);
  const llama_model_ptr model = empty_model(kWide);
  const llama_context_ptr context = context_with(model.get(), given);
  const Rows rows(llama_get_logits(context.get()), given.count(), given.width());
  const common_sampler_ptr ours = sampler_of(model.get(), Maker::dropin, workload);
  const common_sampler_ptr theirs = sampler_of(model.get(), Maker::llama_cpp, workload);
  const auto step = [&](const common_sampler_ptr& sampler, std::size_t row) {
    const Token token = common_sampler_sample(sampler.get(), context.get(), static_cast<int>(row));
    common_sampler_accept(sampler.get(), token, /*is_generated=*/true);
    return token;
  };

  // Without a prompt, the drop-in's noise would follow the first row.
  Tokendraw engine(workload, rows);
  engine.sequence.accept(0);
  for (const auto* each : {&ours, &theirs}) common_sampler_accept(each->get(), 0, false);
  for (std::size_t row = 0; row < rows.count(); ++row) {
    const Token token = engine.draw(row).token;
    engine.sequence.accept(token);
    if (step(ours, row) != token) throw Error("the drop-in drew another token than the engine");
  }
  const std::vector<double> us =
      tools::race({{.step = [&](std::size_t row) { step(ours, row); }, .rows = &rows},
                   {.step = [&](std::size_t row) { step(theirs, row); }, .rows = &rows},
                   tools::one_read(rows, kWide)},
                  {.rows = rows.count(), .seconds = seconds});
  std::printf("%g %g %g\n", us[0], us[1], us[2]);
}

}  // namespace
}  // namespace tokendraw::bench

int main(int argc, char** argv) try {
  if (argc != 4) throw tokendraw::Error("the arguments are FIELDS SHAPE SECONDS");
  // llama.cpp would warn that the model has no tokenizer.
  llama_log_set(
      [](ggml_log_level level, const char* text, void* /*user_data*/) {
        if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
      },
      nullptr);
  tokendraw::bench::run(argv[1], argv[2], std::stod(argv[3]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
