#include "api/c/boundary.h"
#include "api/checks.h"

using namespace tokendraw::capi;

tokendraw_result tokendraw_sequence_new(const tokendraw_request* request,
                                        const tokendraw_sequence_options* options,
                                        tokendraw_sequence** out) {
  return create(__func__, out, [&] {
    tokendraw::SequenceOptions chosen;
    if (options != nullptr) {
      const auto given = sized(options, "options");
      if (given.capacity != 0) chosen.capacity = given.capacity;
      if (given.has_seed) chosen.seed = given.seed;
      chosen.stream = given.stream;
      chosen.can_rewind = given.can_rewind;
    }
    return tokendraw::Sequence(required(request, "request").value, chosen);
  });
}

tokendraw_result tokendraw_sequence_clone(const tokendraw_sequence* sequence,
                                          tokendraw_sequence** out) {
  return create(__func__, out, [&] { return required(sequence, "sequence").value; });
}

void tokendraw_sequence_free(tokendraw_sequence* sequence) { delete sequence; }

tokendraw_result tokendraw_sequence_save(const tokendraw_sequence* sequence, void* bytes,
                                         size_t capacity, size_t* size) {
  return guard(__func__, [&] {
    const std::vector<std::byte> saved = required(sequence, "sequence").value.save();
    required(size, "size") = saved.size();
    if (bytes == nullptr) return;
    tokendraw::require_size("bytes", capacity, saved.size(), "bytes");
    std::memcpy(bytes, saved.data(), saved.size());
  });
}

tokendraw_result tokendraw_sequence_restore(const void* bytes, size_t size,
                                            tokendraw_sequence** out) {
  return create(__func__, out, [&] {
    return tokendraw::Sequence::restore(array(static_cast<const std::byte*>(bytes), size, "bytes"));
  });
}

tokendraw_result tokendraw_sequence_accept_prompt(tokendraw_sequence* sequence,
                                                  const tokendraw_token* tokens, size_t count) {
  return guard(__func__, [&] {
    required(sequence, "sequence").value.accept_prompt(array(tokens, count, "tokens"));
  });
}

tokendraw_result tokendraw_sequence_accept(tokendraw_sequence* sequence,
                                           const tokendraw_token* tokens, size_t count) {
  return guard(__func__, [&] {
    required(sequence, "sequence").value.accept(array(tokens, count, "tokens"));
  });
}

tokendraw_result tokendraw_sequence_roll_back(tokendraw_sequence* sequence, int32_t count) {
  return guard(__func__, [&] { required(sequence, "sequence").value.roll_back(count); });
}

tokendraw_result tokendraw_sequence_follow(tokendraw_sequence* sequence,
                                           const tokendraw_token* tokens, size_t count) {
  return guard(__func__, [&] {
    required(sequence, "sequence").value.follow(array(tokens, count, "tokens"));
  });
}

tokendraw_result tokendraw_sequence_set_seed(tokendraw_sequence* sequence, uint64_t seed,
                                             uint32_t stream) {
  return guard(__func__, [&] { required(sequence, "sequence").value.set_seed(seed, stream); });
}

uint64_t tokendraw_sequence_seed(const tokendraw_sequence* sequence) {
  return sequence->value.seed();
}

int32_t tokendraw_sequence_prompt_size(const tokendraw_sequence* sequence) {
  return sequence->value.prompt_size();
}

tokendraw_tokens tokendraw_sequence_history(const tokendraw_sequence* sequence) {
  const auto history = sequence->value.history();
  return {history.data(), history.size()};
}

int32_t tokendraw_sequence_n_held(const tokendraw_sequence* sequence) {
  return sequence->value.n_held();
}

int32_t tokendraw_sequence_loop_period(const tokendraw_sequence* sequence) {
  return sequence->value.loop_period();
}

bool tokendraw_sequence_is_thinking(const tokendraw_sequence* sequence) {
  return sequence->value.is_thinking();
}
