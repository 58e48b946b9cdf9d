// Continues a prompt with llama.cpp, and draws every token with tokendraw.
// Usage: example-llama-cpp MODEL.gguf PROMPT [GRAMMAR]
#include <iostream>
#include <tokendraw/llama.hpp>

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: example-llama-cpp MODEL.gguf PROMPT [GRAMMAR]\n";
    return 2;
  }
  llama_backend_init();
  const llama_model_ptr model(llama_model_load_from_file(argv[1], llama_model_default_params()));
  if (!model) return 2;
  const llama_context_ptr context(
      llama_init_from_model(model.get(), llama_context_default_params()));
  const llama_vocab* vocab = llama_model_get_vocab(model.get());

  const llama_sampler_ptr sampler = tokendraw::llama::make_sampler(
      vocab, R"({"seed": 7, "min_p": 0.05, "temperature": 0.8, "dry_multiplier": 0.8})");
  const llama_sampler_ptr grammar(argc > 3 ? llama_sampler_init_grammar(vocab, argv[3], "root")
                                           : nullptr);
  if (!context || (argc > 3 && !grammar)) return 2;

  std::vector<llama_token> tokens = tokendraw::llama::make_vocabulary(vocab).tokenize(argv[2]);
  for (const llama_token token : tokens) llama_sampler_accept(sampler.get(), token);

  for (int step = 0; step < 32; ++step) {
    const auto count = static_cast<int>(tokens.size());
    if (llama_decode(context.get(), llama_batch_get_one(tokens.data(), count)) != 0) return 1;
    // llama_sampler_sample(sampler.get(), context.get(), -1) works too, but fills an array first.
    const auto draw = tokendraw::llama::sample(sampler.get(), context.get(), -1, grammar.get());
    if (draw.status != tokendraw::Status::ok) return 1;
    if (llama_vocab_is_eog(vocab, draw.token)) break;

    char piece[256];
    const int size = llama_token_to_piece(vocab, draw.token, piece, sizeof piece, 0, false);
    std::cout.write(piece, size).flush();
    tokens = {draw.token};
  }
  std::cout << '\n';
}
