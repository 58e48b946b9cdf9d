#include <math.h>

#include "check.h"

enum { kVocabulary = 300, kWidth = 32, kStates = 40 };

static float wave(int i) { return sinf((float)(i * i % 1009)); }

/* A row of bytes, in 64ths. */
static void decode(const void* row, float* weights, int64_t width) {
  for (int64_t i = 0; i < width; ++i) weights[i] = (float)((const int8_t*)row)[i] / 64;
}

static void note(void* latest, double done) { *(double*)latest = done; }

int main(void) {
  static int8_t weights[kVocabulary * kWidth];
  static float states[kStates * kWidth];
  for (int i = 0; i < kVocabulary * kWidth; ++i) weights[i] = (int8_t)(100 * wave(i + i / 1009));
  for (int i = 0; i < kStates * kWidth; ++i) states[i] = wave(3 * i + i / 1009);
  double done = 0;
  tokendraw_head_options options = {.struct_size = sizeof options,
                                    .weights = weights,
                                    .n_vocab = kVocabulary,
                                    .width = kWidth,
                                    .decode = decode,
                                    .calibration = states,
                                    .n_calibration = kStates * kWidth,
                                    .progress = note,
                                    .user_data = &done};
  tokendraw_head* head = NULL;
  REFUSED(tokendraw_head_new(&options, &head), "row_bytes");
  options.row_bytes = kWidth;
  OK(tokendraw_head_new(&options, &head));
  CHECK(done == 1);

  const char* json = "{\"top_k\": 5, \"seed\": 1}";
  tokendraw_request* request = NULL;
  tokendraw_sequence* sequence = NULL;
  tokendraw_sampler* sampler = NULL;
  OK(tokendraw_request_new_from_json(json, strlen(json), kVocabulary, NULL, &request));
  OK(tokendraw_sequence_new(request, NULL, &sequence));
  OK(tokendraw_sampler_new(kVocabulary, NULL, &sampler));
  for (int i = 0; i < kStates; ++i) {
    float logits[kVocabulary];
    OK(tokendraw_head_logits(head, states + i * kWidth, kWidth, TOKENDRAW_F32, logits, kVocabulary,
                             NULL));
    tokendraw_row dense = {.struct_size = sizeof dense,
                           .sequence = sequence,
                           .logits = logits,
                           .n_logits = kVocabulary};
    tokendraw_row screened = {.struct_size = sizeof screened,
                              .sequence = sequence,
                              .logits = states + i * kWidth,
                              .n_logits = kWidth,
                              .head = head};
    OK(tokendraw_draw(sampler, &dense, 1));
    OK(tokendraw_sample(sampler, &screened, 1));
    CHECK(screened.status == TOKENDRAW_STATUS_OK && screened.token == dense.token);
  }

  tokendraw_head_info info = {.struct_size = sizeof info};
  OK(tokendraw_head_describe(head, &info));
  CHECK(info.bits > 0 && info.rows == kStates && info.exact_logits < kStates * kVocabulary / 2);
  const tokendraw_workload workload = {.struct_size = sizeof workload, .head = head};
  tokendraw_plan plan = {.struct_size = sizeof plan};
  OK(tokendraw_plan_memory(request, &workload, &plan));
  CHECK(plan.parts[plan.n_parts - 1].host_bytes == info.host_bytes);

  tokendraw_sampler_free(sampler);
  tokendraw_sequence_free(sequence);
  tokendraw_request_free(request);
  tokendraw_head_free(head);
  return 0;
}
