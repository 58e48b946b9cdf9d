#include <iostream>
#include <tokendraw/tokendraw.hpp>

int main() {
  const std::vector<float> logits{2.0F, 1.9F, 0.5F, 1.7F, -3.0F};  // from your model
  const auto request = tokendraw::Request::from_json(
      R"({"top_k": 3, "temperature": 0.8, "repeat_penalty": 1.3, "seed": 7})", /*n_vocab=*/5);

  tokendraw::Sampler sampler(request.n_vocab());  // scratch memory: one for each thread
  tokendraw::Sequence sequence(request);          // history: one for each text
  for (int step = 0; step < 8; ++step) {
    const tokendraw::Draw draw = sampler.sample(sequence, logits);
    if (draw.status != tokendraw::Status::ok) return 1;
    std::cout << draw.token << '\n';
  }
}
