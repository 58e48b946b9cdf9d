/* Marks a text and detects it, from C. */
#include "check.h"

enum { N_VOCAB = 4, LENGTH = 200 };

static int32_t tokenize_letters(void* user_data, tokendraw_text text, tokendraw_token* tokens,
                                int32_t capacity) {
  (void)user_data;
  for (int32_t i = 0; i < capacity && i < (int32_t)text.size; ++i) tokens[i] = text.data[i] - 'a';
  return (int32_t)text.size;
}

int main(void) {
  const char* json = "{\"watermark_key\": \"secret\", \"seed\": 1}";
  const float logits[N_VOCAB] = {0};
  tokendraw_request* request = NULL;
  tokendraw_sampler* sampler = NULL;
  tokendraw_row row = {.struct_size = sizeof row, .logits = logits, .n_logits = N_VOCAB};
  OK(tokendraw_request_new_from_json(json, strlen(json), N_VOCAB, NULL, &request));
  OK(tokendraw_sequence_new(request, NULL, &row.sequence));
  OK(tokendraw_sampler_new(N_VOCAB, NULL, &sampler));
  tokendraw_token tokens[LENGTH];
  char text[LENGTH];
  for (int i = 0; i < LENGTH; ++i) {
    OK(tokendraw_sample(sampler, &row, 1));
    tokens[i] = row.token;
    text[i] = (char)('a' + row.token);
  }
  tokendraw_sequence_free(row.sequence);
  tokendraw_sampler_free(sampler);
  tokendraw_request_free(request);

  uint64_t key = 0;
  OK(tokendraw_watermark_key((tokendraw_text){"secret", 6}, &key));
  tokendraw_detection found = {.struct_size = sizeof found};
  OK(tokendraw_detect(tokens, LENGTH, key + 1, &found));
  CHECK(found.p_value > 1e-3);
  OK(tokendraw_detect(tokens, LENGTH, key, &found));
  CHECK(found.p_value < 1e-9 && found.score > found.n_scored);

  const tokendraw_text texts[N_VOCAB] = {{"a", 1}, {"b", 1}, {"c", 1}, {"d", 1}};
  const tokendraw_vocabulary_options options = {.struct_size = sizeof options,
                                                .texts = texts,
                                                .n_texts = N_VOCAB,
                                                .tokenize = tokenize_letters};
  tokendraw_vocabulary* vocabulary = NULL;
  OK(tokendraw_vocabulary_new(&options, &vocabulary));
  tokendraw_detection in_text = {.struct_size = sizeof in_text};
  OK(tokendraw_detect_text(vocabulary, (tokendraw_text){text, LENGTH}, key, &in_text));
  CHECK(in_text.score == found.score);
  tokendraw_vocabulary_free(vocabulary);
  REFUSED(tokendraw_detect((tokendraw_token[]){-1}, 1, key, &found), "tokens");
  REFUSED(tokendraw_detect(tokens, LENGTH, key, NULL), "out is NULL");
  return 0;
}
