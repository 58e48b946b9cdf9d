/* Rewinds a phrase, and finds a loop, from C. */
#include "check.h"

int main(void) {
  const tokendraw_text texts[] = {{"a", 1}, {"B", 1}, {"c", 1}};
  const tokendraw_vocabulary_options words = {
      .struct_size = sizeof words, .texts = texts, .n_texts = 3};
  const char* json =
      "{\"top_k\": 1, \"banned_strings\": [\"ab\"], \"banned_strings_margin\": 0,"
      " \"repetition_detection\": {\"max_pattern_size\": 2, \"min_count\": 2}}";
  const tokendraw_sequence_options options = {.struct_size = sizeof options, .can_rewind = true};
  const float first[] = {2, 0, 1};
  const float second[] = {0, 1, 0};
  tokendraw_vocabulary* vocabulary = NULL;
  tokendraw_request* request = NULL;
  tokendraw_sampler* sampler = NULL;
  tokendraw_row row = {.struct_size = sizeof row, .logits = first, .n_logits = 3};
  REFUSED(tokendraw_request_new_from_json(json, strlen(json), 3, NULL, &request), "vocabulary");
  OK(tokendraw_vocabulary_new(&words, &vocabulary));
  OK(tokendraw_request_new_from_json(json, strlen(json), 3, vocabulary, &request));
  tokendraw_vocabulary_free(vocabulary);
  OK(tokendraw_sequence_new(request, &options, &row.sequence));
  OK(tokendraw_sampler_new(3, NULL, &sampler));

  OK(tokendraw_sample(sampler, &row, 1));
  CHECK(row.token == 0 && tokendraw_sequence_n_held(row.sequence) == 1);
  row.logits = second;
  OK(tokendraw_sample(sampler, &row, 1));
  CHECK(row.status == TOKENDRAW_STATUS_REWIND && TOKENDRAW_TAKE_BACK(row.token) == 1);
  CHECK(tokendraw_sequence_history(row.sequence).size == 0);
  row.logits = first;
  OK(tokendraw_sample(sampler, &row, 1));
  CHECK(row.token == 2 && tokendraw_sequence_n_held(row.sequence) == 0);

  CHECK(tokendraw_sequence_loop_period(row.sequence) == 0);
  OK(tokendraw_sequence_accept(row.sequence, &row.token, 1));
  CHECK(tokendraw_sequence_loop_period(row.sequence) == 1);
  CHECK(!tokendraw_sequence_is_thinking(row.sequence));
  tokendraw_sequence_free(row.sequence);
  tokendraw_sampler_free(sampler);
  tokendraw_request_free(request);
  return 0;
}
