/* The C API, used from C. */
#include <math.h>

#include "check.h"

enum { N_VOCAB = 4 };
static const float kLogits[N_VOCAB] = {1, 3, 2, 0};
static tokendraw_sampler* sampler;

static bool near(double a, double b) { return fabs(a - b) < 1e-6; }

/* The sequence outlives its request's handle. */
static tokendraw_sequence* sequence_of(tokendraw_request* request) {
  tokendraw_sequence* sequence = NULL;
  OK(tokendraw_sequence_new(request, NULL, &sequence));
  tokendraw_request_free(request);
  return sequence;
}

static tokendraw_request* request_of(const char* json, const tokendraw_vocabulary* vocabulary) {
  tokendraw_request* request = NULL;
  OK(tokendraw_request_new_from_json(json, strlen(json), N_VOCAB, vocabulary, &request));
  return request;
}

static tokendraw_row row_of(tokendraw_sequence* sequence) {
  return (tokendraw_row){.struct_size = sizeof(tokendraw_row),
                         .sequence = sequence,
                         .logits = kLogits,
                         .n_logits = N_VOCAB};
}

static void test_every_output(void) {
  tokendraw_request* request = request_of("{\"top_k\": 2, \"n_probs\": 9}", NULL);
  int32_t n_top = 0;
  CHECK(tokendraw_request_logprobs(request, &n_top) == TOKENDRAW_LOGPROBS_RAW && n_top == N_VOCAB);
  tokendraw_candidate kept[1];
  tokendraw_candidate top[N_VOCAB];
  float processed[N_VOCAB];
  tokendraw_row row = row_of(sequence_of(request));
  row.kept = kept;
  row.kept_capacity = 1;
  row.processed = processed;
  row.processed_capacity = N_VOCAB;
  row.logprobs = TOKENDRAW_LOGPROBS_RAW;
  row.top = top;
  row.top_capacity = N_VOCAB;
  OK(tokendraw_draw(sampler, &row, 1));

  const double log_total = log(exp(1) + exp(3) + exp(2) + 1);
  CHECK(row.status == TOKENDRAW_STATUS_OK && (row.token == 1 || row.token == 2));
  CHECK(near(row.logprob, kLogits[row.token] - log_total));
  CHECK(row.n_kept == 2 && kept[0].id == 1 && near(kept[0].probability, 1 / (1 + exp(-1))));
  CHECK(row.n_top == N_VOCAB && top[3].id == 3 && near(top[3].logprob, -log_total));
  CHECK(processed[0] == -INFINITY && processed[2] == 2);
  CHECK(tokendraw_sequence_history(row.sequence).size == 0);

  row.has_stage_range = true;
  OK(tokendraw_draw(sampler, &row, 1));
  CHECK(row.n_kept == N_VOCAB);
  tokendraw_sequence_free(row.sequence);
}

static void test_typed_settings(void) {
  const char* const order[] = {"temperature", "penalties"};
  const tokendraw_logit_bias bias[] = {{3, 0.5F}};
  const tokendraw_token word[] = {1, 2};
  const tokendraw_tokens words[] = {{word, 2}};
  tokendraw_settings settings;
  tokendraw_settings_init(&settings, sizeof settings);
  CHECK(settings.top_p == 1 && settings.dry_base == 1.75F && settings.thinking_budget == -1);
  settings.samplers = order;
  settings.n_samplers = 2;
  settings.temperature = 0.5;
  settings.presence_penalty = 1;
  settings.has_seed = true;
  settings.seed = 77;
  settings.logit_bias = bias;
  settings.n_logit_bias = 1;
  settings.bad_words_ids = words;
  settings.n_bad_words_ids = 1;

  tokendraw_request* request = NULL;
  OK(tokendraw_request_new(&settings, N_VOCAB, NULL, &request));
  CHECK(strcmp(tokendraw_request_stage(request, 2), "temperature") == 0);
  CHECK(tokendraw_request_stage(request, 4) == NULL);
  float processed[N_VOCAB];
  tokendraw_row row = row_of(sequence_of(request));
  row.processed = processed;
  row.processed_capacity = N_VOCAB;
  OK(tokendraw_sequence_accept_prompt(row.sequence, word, 1));
  OK(tokendraw_draw(sampler, &row, 1));
  CHECK(processed[0] == 2 && processed[1] == 5 && processed[2] == -INFINITY && processed[3] == 1);
  CHECK(tokendraw_sequence_seed(row.sequence) == 77);
  CHECK(tokendraw_sequence_prompt_size(row.sequence) == 1);
  tokendraw_sequence_free(row.sequence);

  settings.top_p = 2;
  REFUSED(tokendraw_request_new(&settings, N_VOCAB, NULL, &request), "top_p");
  CHECK(request == NULL);
}

/* Gives each letter three times, so that the first buffer is too short. */
static int32_t tokenize(void* calls, tokendraw_text text, tokendraw_token* tokens, int32_t room) {
  ++*(int*)calls;
  if (text.data[0] == '?') return -1;
  const int32_t count = 3 * (int32_t)text.size;
  for (int32_t i = 0; i < count && i < room; ++i) tokens[i] = text.data[i / 3] - 'a';
  return count;
}

static void test_vocabulary(void) {
  const tokendraw_text texts[N_VOCAB] = {{"a", 1}, {"b", 1}, {"c", 1}, {NULL, 0}};
  const tokendraw_token end = 1;
  int calls = 0;
  const tokendraw_vocabulary_options options = {sizeof options, texts,  N_VOCAB,
                                                tokenize,       &calls, {&end, 1}};
  tokendraw_vocabulary* vocabulary = NULL;
  OK(tokendraw_vocabulary_new(&options, &vocabulary));
  /* No token spells "d", so the callback's three tokens stand, and it takes all three to win. */
  tokendraw_row row = row_of(sequence_of(request_of(
      "{\"temperature\": 0, \"ignore_eos\": true, \"logit_bias\": {\"d\": 0.7}}", vocabulary)));
  CHECK(calls == 2);

  const char* failing = "{\"logit_bias\": {\"?\": 1}}";
  tokendraw_request* request = NULL;
  REFUSED(tokendraw_request_new_from_json(failing, strlen(failing), N_VOCAB, vocabulary, &request),
          "tokenize");
  tokendraw_vocabulary_free(vocabulary);
  OK(tokendraw_draw(sampler, &row, 1));
  CHECK(row.token == 3);
  tokendraw_sequence_free(row.sequence);
}

static void test_batch(void) {
  const uint16_t bf16[] = {0x3F80, 0x4000}; /* 1 and 2 */
  const tokendraw_token ids[] = {2, 0};
  const float with_nan[N_VOCAB] = {1, NAN, 2, 0};
  const uint32_t mask = 0x9;
  /* As a much later version's rows would be, even beside the released header's. */
  struct {
    tokendraw_row row;
    uint64_t newer[32];
  } rows[3] = {0};
  for (int i = 0; i < 3; ++i) {
    rows[i].row = row_of(sequence_of(request_of("{\"temperature\": 0}", NULL)));
    rows[i].row.struct_size = sizeof rows[i];
  }
  rows[0].row.logits = bf16;
  rows[0].row.n_logits = 2;
  rows[0].row.dtype = TOKENDRAW_BF16;
  rows[0].row.ids = ids;
  rows[1].row.logits = with_nan;
  rows[2].row.mask = &mask;
  rows[2].row.n_mask_words = 1;
  OK(tokendraw_sample(sampler, &rows[0].row, 3));
  CHECK(rows[0].row.token == 0 && rows[1].row.token == -1 && rows[2].row.token == 0);
  CHECK(strcmp(tokendraw_status_name(rows[1].row.status), "nan") == 0);

  rows[2].newer[31] = 1;
  REFUSED(tokendraw_sample(sampler, &rows[0].row, 3), "this version");
  for (int i = 0; i < 3; ++i) {
    CHECK(tokendraw_sequence_history(rows[i].row.sequence).size == (i == 1 ? 0 : 1));
    tokendraw_sequence_free(rows[i].row.sequence);
  }
}

static void test_clone_and_roll_back(void) {
  tokendraw_row rows[2] = {row_of(sequence_of(request_of("{\"mirostat\": 2}", NULL))),
                           row_of(NULL)};
  OK(tokendraw_sequence_set_seed(rows[0].sequence, 5, 1));
  OK(tokendraw_sequence_clone(rows[0].sequence, &rows[1].sequence));
  OK(tokendraw_sequence_accept(rows[1].sequence, (tokendraw_token[]){3, 3}, 2));
  OK(tokendraw_sequence_roll_back(rows[1].sequence, 2));
  for (int step = 0; step < 50; ++step) {
    OK(tokendraw_sample(sampler, rows, 2));
    CHECK(rows[0].token == rows[1].token);
  }
  CHECK(tokendraw_sequence_history(rows[0].sequence).data[49] == rows[0].token);
  tokendraw_sequence_free(rows[0].sequence);
  tokendraw_sequence_free(rows[1].sequence);
}

static void test_bad_arguments(void) {
  tokendraw_sampler* other = NULL;
  tokendraw_sampler_options options = {.struct_size = sizeof options, .simd = "mmx"};
  REFUSED(tokendraw_sampler_new(N_VOCAB, &options, &other), "mmx");
  options.struct_size = 0;
  REFUSED(tokendraw_sampler_new(N_VOCAB, &options, &other), "struct_size");
  REFUSED(tokendraw_sampler_new(N_VOCAB, NULL, NULL), "out is NULL");
  tokendraw_sampler_free(other);

  tokendraw_row row = row_of(NULL);
  REFUSED(tokendraw_draw(sampler, &row, 1), "tokendraw_draw: sequence is NULL");
  row.sequence = sequence_of(request_of("{}", NULL));
  REFUSED(tokendraw_sequence_accept(row.sequence, NULL, 1), "tokens");
  REFUSED(tokendraw_sequence_accept(row.sequence, (tokendraw_token[]){N_VOCAB}, 1), "token");
  REFUSED(tokendraw_sequence_roll_back(row.sequence, 1), "roll_back");
  row.dtype = 256;
  REFUSED(tokendraw_draw(sampler, &row, 1), "dtype");
  row.dtype = TOKENDRAW_F32;
  row.n_logits = N_VOCAB - 1;
  REFUSED(tokendraw_draw(sampler, &row, 1), "logits");
  tokendraw_sequence_free(row.sequence);
}

int main(void) {
  const tokendraw_sampler_options options = {sizeof options, 2, "portable"};
  OK(tokendraw_sampler_new(N_VOCAB, &options, &sampler));
  CHECK(strcmp(tokendraw_sampler_simd(sampler), "portable") == 0);
  test_every_output();
  test_typed_settings();
  test_vocabulary();
  test_batch();
  test_clone_and_roll_back();
  test_bad_arguments();
  tokendraw_sampler_free(sampler);
  return 0;
}
