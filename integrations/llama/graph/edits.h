// Bias, bans, penalties and DRY in a graph. The stages themselves run on the host and list their
// edits; the graph applies the lists.
#pragma once

#include <ggml-cpp.h>

#include <vector>

#include "graph/operators.h"
#include "tokendraw/split.h"

namespace tokendraw::llama {

class EditLists {
 public:
  // For request.stages()[0, count), which are all sparse.
  EditLists(const Request& request, std::size_t count);

  // The lists live in a buffer of their own, so a step uploads only the entries in use.
  void allocate(ggml_backend_buffer_type_t buffer_type);
  void upload(Sequence& sequence);

  // Edits the row in place. It has a banned entry at n_vocab, where unused entries point.
  [[nodiscard]] Tensor apply(const Operators& ops, Tensor row) const;

 private:
  struct List {
    std::size_t stage;
    bool reads_history;
    float repeat;
    Tensor tokens;
    Tensor adds;         // null in a list of bans
    std::size_t in_use;  // entries on the device that may point at a token
  };

  void upload(List& list);

  Token unused_;
  bool uploaded_ = false;
  ggml_context_ptr context_;
  ggml_backend_buffer_ptr buffer_;
  std::vector<List> lists_;
  std::vector<split::TokenEdit> edits_;
  std::vector<Token> tokens_;
  std::vector<float> adds_;
};

}  // namespace tokendraw::llama
