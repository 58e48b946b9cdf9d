// The loops that programs run around a llama_sampler, for the adapter's tests and the drop-in's.
#pragma once

#include <gtest/gtest.h>
#include <llama-cpp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <random>
#include <set>
#include <vector>

#include "llama/arrays.h"

namespace tokendraw::test {

using Text = std::array<Token, 8>;

// Draws from flat rows, so that two independent texts never agree.
inline Text text_of(llama_sampler* sampler) {
  Text text{};
  for (Token& token : text) {
    token = applied(sampler, std::vector<float>(1000)).token;
    llama_sampler_accept(sampler, token);
  }
  return text;
}

template <class Work>
Text in_a_child(Work work) {
  int ends[2];
  EXPECT_EQ(pipe(ends), 0);
  Text text{};
  const pid_t child = fork();
  if (child == 0) {
    text = work();
    _exit(write(ends[1], &text, sizeof text) < 0 ? 1 : 0);
  }
  close(ends[1]);
  EXPECT_EQ(read(ends[0], &text, sizeof text), std::ssize(text) * sizeof(Token));
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return text;
}

// `make` returns a new sampler with no seed.
template <class Make>
void expect_a_seed_at_the_first_draw(Make make) {
  const llama_sampler_ptr used = make();
  text_of(used.get());
  const llama_sampler_ptr fresh = make();
  llama_sampler_accept(fresh.get(), 7);
  const auto of_a_clone = [](const llama_sampler_ptr& sampler) {
    return text_of(llama_sampler_ptr(llama_sampler_clone(sampler.get())).get());
  };
  const auto after_a_reset = [&] {
    llama_sampler_reset(used.get());
    return text_of(used.get());
  };
  std::set<Text> independent;
  std::set<Text> copies;
  for (int i = 0; i < 4; ++i) {
    independent.insert({in_a_child([&] { return text_of(make().get()); }),
                        in_a_child([&] { return text_of(fresh.get()); }), in_a_child(after_a_reset),
                        of_a_clone(fresh)});
    copies.insert({in_a_child([&] { return text_of(used.get()); }), of_a_clone(used)});
  }
  EXPECT_EQ(independent.size(), 16U);
  EXPECT_EQ(copies, std::set<Text>{text_of(used.get())});
}

// `make` returns a new sampler with a fixed seed.
template <class Make>
void expect_prompts_of_one_length_to_be_independent(Make make) {
  int heads = 0;
  for (Token name = 0; name < 1000; ++name) {
    const llama_sampler_ptr sampler = make();
    for (const Token token : {1, name, 2, 3}) llama_sampler_accept(sampler.get(), token);
    heads += applied(sampler.get(), std::vector<float>(2)).token;
  }
  EXPECT_NEAR(heads, 500, 65);
}

// Speculation by rejection, with a drafter that always proposes the likeliest token. The sampler
// draws at every position, but the token that it must accept is often another one. Returns the
// accepted tokens' mean surprise, in bits.
inline double surprise_under_rejection(llama_sampler* sampler, std::int32_t n_vocab) {
  constexpr int kSteps = 3000;
  std::vector<float> row(n_vocab);
  for (Token id = 0; id < n_vocab; ++id) row[id] = -1.1F * std::log(static_cast<float>(id + 1));
  std::mt19937 random(1);
  double surprise = 0;
  for (int step = 0; step < kSteps; ++step) {
    // Keeping token 0 with its own probability, and otherwise drawing from the rest, is one draw
    // from the whole distribution that ignores the sampler's.
    const Outcome outcome = applied(sampler, row);
    double left = static_cast<double>(random()) * 0x1p-32;
    auto chosen = outcome.kept.begin();
    while ((left -= chosen->second) > 0 && std::next(chosen) != outcome.kept.end()) ++chosen;
    llama_sampler_accept(sampler, chosen->first);
    surprise -= std::log2(chosen->second) / kSteps;
  }
  return surprise;
}

}  // namespace tokendraw::test
