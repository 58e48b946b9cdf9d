// Where generated tokens go: to standard output, and to the files that save them.
#pragma once

#include <algorithm>
#include <deque>
#include <iostream>

#include "io/stop_filter.h"
#include "io/text.h"
#include "llama/recording.h"
#include "model/decoder.h"

namespace tokendraw::tools {

// Writes the text to standard output as it comes.
class Printer {
 public:
  Printer(const Model& model, const Request& request, const std::vector<std::string>& stops)
      : model_(model), stop_tokens_(request.settings().stop_token_ids), filter_(stops) {}
  ~Printer() {
    std::cout << stream_.push(filter_.finish()) << stream_.finish() << '\n' << std::flush;
  }

  [[nodiscard]] bool stops_at(Token token) const {
    return llama_vocab_is_eog(model_.vocab(), token) || std::ranges::count(stop_tokens_, token) > 0;
  }

  // Returns whether the text goes on.
  bool print(Token token) {
    if (stops_at(token)) return false;
    std::cout << stream_.push(filter_.push(model_.piece(token))) << std::flush;
    return std::cout && !filter_.stopped();
  }

 private:
  const Model& model_;
  std::span<const Token> stop_tokens_;
  StopFilter filter_;
  TextStream stream_;
};

// Prints and records the new tokens, once no rewind can take them back.
class Outlet {
 public:
  Outlet(Decoder& decoder, Printer& printer, Recording& recording)
      : decoder_(decoder), printer_(printer), recording_(recording) {}

  // Returns whether the text goes on.
  bool add(const Decoder::Round& round) {
    Sequence& sequence = decoder_.sequence();
    for (std::size_t i = 0; i < round.tokens.size(); ++i) {
      held_.push_back({round.tokens[i], row_of(round, i)});
      if (!printer_.stops_at(round.tokens[i])) continue;
      // The round may have gone on past the end of the text, and even have taken that back.
      const auto n_later = static_cast<std::int32_t>(round.tokens.size() - 1 - i);
      sequence.roll_back(std::max(n_later - round.take_back, 0));
      for (std::int32_t back = round.take_back - n_later; back > 0; --back)
        sequence.accept(held_[held_.size() - back].token);
      return release(0);
    }
    held_.resize(held_.size() - round.take_back);
    if (round.status == Status::ok || round.status == Status::rewind)
      return release(sequence.n_held());
    if (!release(0)) return false;
    recording_.add(row_of(round, round.tokens.size()), kNoToken);
    status_ = round.status;
    return false;
  }

  // Lets go of all but the newest tokens, and returns whether the text goes on.
  bool release(std::size_t n_kept) {
    while (held_.size() > n_kept) {
      recording_.add(held_.front().row, held_.front().token);
      const bool goes_on = printer_.print(held_.front().token);
      held_.pop_front();
      if (goes_on) continue;
      decoder_.sequence().roll_back(static_cast<std::int32_t>(held_.size()));
      held_.clear();
      return false;
    }
    return true;
  }

  [[nodiscard]] Status status() const { return status_; }

 private:
  struct Held {
    Token token;
    std::vector<float> row;  // empty unless the logits are saved
  };

  [[nodiscard]] std::vector<float> row_of(const Decoder::Round& round, std::size_t index) const {
    if (!recording_.saves_logits()) return {};
    const auto n_vocab = static_cast<std::size_t>(decoder_.sequence().request().n_vocab());
    const std::span row = decoder_.target().computed(round.rows.subspan(index * n_vocab, n_vocab));
    return {row.begin(), row.end()};
  }

  Decoder& decoder_;
  Printer& printer_;
  Recording& recording_;
  std::deque<Held> held_;
  Status status_ = Status::ok;
};

}  // namespace tokendraw::tools
