#include "support/head_case.h"

namespace tokendraw::test {

Case case_for_head(Random& random, std::int32_t n_vocab) {
  Case made = random_case(random.bits(), {.min_vocab = n_vocab, .max_vocab = n_vocab, .steps = 0});
  if (random.chance(0.3)) return made;
  const Settings& any = made.settings;
  Settings usual{.seed = random.bits() >> 1,
                 .temperature = random.pick({0.0, 0.3, 0.8, 0.8, 1.0, 1.0, 2.5, 1e-30, 1e30}),
                 .top_k = random.pick({0, 0, 0, 1, 2, 40, 40, 300, 1024}),
                 .top_p = random.pick({1.0F, 1.0F, 0.0F, 0.3F, 0.9F, 0.95F, 0.999F}),
                 .min_p = random.pick({0.0F, 0.0F, 1e-4F, 0.05F, 0.05F, 1.0F}),
                 .min_keep = random.pick({0, 0, 0, 3, 70})};
  usual.dialect = random.pick({Dialect::llama_cpp, Dialect::vllm, Dialect::transformers});
  if (random.chance(0.3)) {
    usual.samplers = {Stage::penalties, Stage::top_k, Stage::top_p, Stage::min_p,
                      Stage::temperature};
    random.shuffle(*usual.samplers);
  }
  usual.repeat_penalty = any.repeat_penalty;
  usual.presence_penalty = any.presence_penalty;
  usual.logit_bias = any.logit_bias;
  // These lift tokens that have no hope.
  for (int i = random.pick({0, 0, 5}); i > 0; --i)
    usual.logit_bias.push_back({random.below(n_vocab), random.real(5, 40)});
  made.settings = usual;
  return made;
}

Row dense_row(Random& random, const Head& head, const std::vector<float>& state) {
  std::vector<float> logits(head.layer().n_vocab);
  head.logits(state, logits);
  Row row(logits);
  const double share = random.pick({1.0, 1.0, 1.0, 0.5, 0.01});
  for (std::size_t id = 0; share < 1 && id < logits.size(); ++id) {
    row.mask.resize(id / 32 + 1);
    row.mask.back() |= (random.chance(share) ? 1U : 0U) << id % 32;
  }
  return row;
}

}  // namespace tokendraw::test
