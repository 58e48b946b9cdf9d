/* Structs that are shorter than the library's, and what version 0.2.0 added to requests. */
#include <stddef.h>

#include "check.h"

static const float kLogits[] = {0, 0.5F, 3, 1};

/* The first `size` bytes of a struct, in a block of their own, where a sanitizer guards the end. */
static void* cut_to(const void* whole, size_t size) {
  size_t* shorter = malloc(size);
  CHECK(shorter != NULL);
  memcpy(shorter, whole, size);
  *shorter = size;
  return shorter;
}

static void test_shorter_structs(void) {
  tokendraw_settings settings;
  tokendraw_settings_init(&settings, sizeof settings);
  settings.top_k = 1;
  /* Zeros in the fields after top_k would be refused: repeat_penalty has to be above 0. */
  tokendraw_settings* old_settings = cut_to(&settings, offsetof(tokendraw_settings, min_p));
  tokendraw_request* request = NULL;
  OK(tokendraw_request_new(old_settings, 4, NULL, &request));
  CHECK(strcmp(tokendraw_request_stage(request, 0), "top_k") == 0);
  CHECK(tokendraw_request_stage(request, 1) == NULL);

  const tokendraw_sampler_options options = {.threads = 2};
  tokendraw_sampler_options* old_options =
      cut_to(&options, offsetof(tokendraw_sampler_options, backend));
  tokendraw_sampler* sampler = NULL;
  OK(tokendraw_sampler_new(4, old_options, &sampler));

  /* Two rows that end after their token. */
  const size_t size = offsetof(tokendraw_row, logprob);
  char* rows = malloc(2 * size);
  CHECK(rows != NULL);
  tokendraw_sequence* sequences[2];
  for (size_t i = 0; i < 2; ++i) {
    OK(tokendraw_sequence_new(request, NULL, &sequences[i]));
    const tokendraw_row row = {
        .struct_size = size, .sequence = sequences[i], .logits = kLogits, .n_logits = 4};
    memcpy(rows + i * size, &row, size);
  }
  OK(tokendraw_sample(sampler, (tokendraw_row*)rows, 2));
  for (size_t i = 0; i < 2; ++i) {
    tokendraw_row row = {0};
    memcpy(&row, rows + i * size, size);
    CHECK(row.struct_size == size && row.token == 2);
    tokendraw_sequence_free(sequences[i]);
  }

  const tokendraw_workload workload = {.struct_size = offsetof(tokendraw_workload, budget)};
  const tokendraw_plan plan = {0};
  tokendraw_plan* old_plan = cut_to(&plan, offsetof(tokendraw_plan, n_parts));
  OK(tokendraw_plan_memory(request, &workload, old_plan));
  CHECK(old_plan->outputs == 1 && old_plan->total_bytes > 0);

  free(old_plan);
  free(rows);
  free(old_options);
  free(old_settings);
  tokendraw_sampler_free(sampler);
  tokendraw_request_free(request);
}

static void test_reports(void) {
  const char* json =
      "{\"samplers\": \"k\", \"temp\": 2, \"tool_choice\": \"required\", \"Top-K\": 3}";
  const char* more = "{\"top_k\": 0}";
  const char* handled[] = {"tool_choice"};
  const tokendraw_parse_options options = {sizeof options, {more, strlen(more)}, handled, 1};
  tokendraw_request* request = NULL;
  REFUSED(tokendraw_request_parse(json, strlen(json), 4, NULL, NULL, &request), "tool_choice");
  OK(tokendraw_request_parse(json, strlen(json), 4, NULL, &options, &request));
  CHECK(tokendraw_request_stage(request, 0) == NULL);

  const char* reason = NULL;
  CHECK(strcmp(tokendraw_request_inactive(request, 0, &reason), "temperature") == 0);
  CHECK(strstr(reason, "samplers") != NULL && tokendraw_request_inactive(request, 1, NULL) == NULL);
  CHECK(strcmp(tokendraw_request_passed_over(request, 0), "tool_choice") == 0);
  CHECK(tokendraw_request_passed_over(request, 1) == NULL);

  const tokendraw_token first[] = {1, 2, 3};
  const tokendraw_token outside[] = {1, 0, 99};
  tokendraw_sequence* sequence = NULL;
  OK(tokendraw_sequence_new(request, NULL, &sequence));
  OK(tokendraw_sequence_follow(sequence, first, 3));
  REFUSED(tokendraw_sequence_follow(sequence, outside, 3), "99");
  const tokendraw_tokens history = tokendraw_sequence_history(sequence);
  CHECK(history.size == 3 && memcmp(history.data, first, sizeof first) == 0);
  tokendraw_sequence_free(sequence);
  tokendraw_request_free(request);
}

static void test_settings_by_name(void) {
  const tokendraw_named_setting named[] = {{"n_probs", "3"}, {"Top-K", "0"}, {"top_pp", "1"}};
  tokendraw_settings settings;
  tokendraw_settings_init(&settings, sizeof settings);
  settings.top_k = 2;
  settings.named = named;
  settings.n_named = 3;
  tokendraw_request* request = NULL;
  REFUSED(tokendraw_request_new(&settings, 4, NULL, &request), "top_pp");
  settings.n_named = 2;
  OK(tokendraw_request_new(&settings, 4, NULL, &request));
  int32_t n_top = 0;
  CHECK(tokendraw_request_logprobs(request, &n_top) == TOKENDRAW_LOGPROBS_RAW && n_top == 3);
  CHECK(tokendraw_request_stage(request, 0) == NULL);
  tokendraw_request_free(request);
}

static void test_saving(void) {
  tokendraw_request* request = NULL;
  tokendraw_sequence* sequence = NULL;
  OK(tokendraw_request_new_from_json("{\"seed\": 5}", 11, 4, NULL, &request));
  OK(tokendraw_sequence_new(request, NULL, &sequence));
  const tokendraw_token tokens[] = {3, 1};
  OK(tokendraw_sequence_accept(sequence, tokens, 2));
  char bytes[512];
  size_t size = 0;
  OK(tokendraw_sequence_save(sequence, NULL, 0, &size));
  REFUSED(tokendraw_sequence_save(sequence, bytes, size - 1, &size), "needs");
  OK(tokendraw_sequence_save(sequence, bytes, sizeof bytes, &size));
  tokendraw_sequence_free(sequence);
  tokendraw_request_free(request);

  REFUSED(tokendraw_sequence_restore(bytes, size - 1, &sequence), "checksum");
  OK(tokendraw_sequence_restore(bytes, size, &sequence));
  CHECK(tokendraw_sequence_seed(sequence) == 5);
  CHECK(tokendraw_sequence_history(sequence).data[1] == 1);
  tokendraw_sequence_free(sequence);
}

int main(void) {
  test_saving();
  test_settings_by_name();
  CHECK(tokendraw_version() == TOKENDRAW_VERSION);
  test_shorter_structs();
  test_reports();
  return 0;
}
