/* The batch of slots, on the CPU and on the emulated device. */
#include "check.h"

enum { N_VOCAB = 4 };

static void test_batch(int32_t backend) {
  const tokendraw_batch_options options = {.struct_size = sizeof options, .backend = backend};
  const char* json = "{\"top_k\": 1, \"n_probs\": 2}";
  tokendraw_batch* batch = NULL;
  tokendraw_request* request = NULL;
  tokendraw_sequence* sequence = NULL;
  OK(tokendraw_batch_new(N_VOCAB, 3, &options, &batch));
  OK(tokendraw_request_new_from_json(json, strlen(json), N_VOCAB, NULL, &request));
  OK(tokendraw_sequence_new(request, NULL, &sequence));
  for (int32_t slot = 0; slot < 3; ++slot) OK(tokendraw_batch_join(batch, slot, sequence, NULL));
  tokendraw_sequence_free(sequence);
  OK(tokendraw_batch_leave(batch, 2, NULL));
  REFUSED(tokendraw_batch_roll_back(batch, 2, 1, NULL), "holds no sequence");

  const float logits[3][N_VOCAB] = {{0, 3, 2, 1}, {0, 1, 2, 3}, {3, 2, 1, 0}};
  const tokendraw_row_options rows[3] = {{.top = -1, .logprobs = TOKENDRAW_LOGPROBS_REQUESTED},
                                         {.kept = 1}};
  tokendraw_token tokens[3];
  tokendraw_new_token draws[3];
  tokendraw_candidate top[3][N_VOCAB];
  tokendraw_candidate kept[3];
  tokendraw_step step = {.struct_size = sizeof step,
                         .logits = logits,
                         .n_rows = 3,
                         .row_options = rows,
                         .tokens = tokens,
                         .draws = draws,
                         .top = top[0],
                         .kept = kept,
                         .top_size = N_VOCAB,
                         .kept_size = 1};
  OK(tokendraw_batch_scratch_bytes(batch, 3, &step.scratch_bytes));
  step.scratch = malloc(step.scratch_bytes + 1);
  OK(tokendraw_batch_draw(batch, &step));
  OK(tokendraw_batch_sample(batch, &step));
  CHECK(tokens[0] == 1 && tokens[1] == 3 && draws[2].status == TOKENDRAW_STATUS_NO_SEQUENCE);
  CHECK(draws[0].n_top == 2 && draws[0].n_kept == 0 && top[0][1].id == 2);
  CHECK(draws[1].n_top == 0 && draws[1].n_kept == 1 && kept[1].id == 3);

  step.n_rows = 1;
  OK(tokendraw_batch_propose(batch, &step, 0));
  CHECK(kept[0].id == 1 && kept[0].probability == 1);
  OK(tokendraw_batch_roll_back(batch, 0, 1, NULL));

  const tokendraw_token guesses[] = {1, 2};
  tokendraw_verdict verdict;
  const tokendraw_batch_drafts drafts = {
      .struct_size = sizeof drafts, .draft_length = 2, .tokens = guesses, .verdicts = &verdict};
  REFUSED(tokendraw_batch_verify(batch, &step, &drafts, TOKENDRAW_VERIFY_SHARED_NOISE), "kept");
  step.kept = NULL;
  OK(tokendraw_batch_verify(batch, &step, &drafts, TOKENDRAW_VERIFY_SHARED_NOISE));
  CHECK(verdict.n_accepted == 1 && tokens[1] == 3 && tokens[2] == -1 && draws[1].n_top == 2);

  OK(tokendraw_batch_accept(batch, &guesses[1], NULL, 1, NULL));
  OK(tokendraw_batch_read(batch, 0, NULL, &sequence));
  const tokendraw_token expected[] = {1, 1, 3, 2};
  const tokendraw_tokens history = tokendraw_sequence_history(sequence);
  CHECK(history.size == 4 && memcmp(history.data, expected, sizeof expected) == 0);

  free(step.scratch);
  tokendraw_sequence_free(sequence);
  tokendraw_request_free(request);
  tokendraw_batch_free(batch);
}

int main(void) {
  test_batch(TOKENDRAW_BACKEND_CPU);
  test_batch(TOKENDRAW_BACKEND_CUDA_EMULATED);
  return 0;
}
