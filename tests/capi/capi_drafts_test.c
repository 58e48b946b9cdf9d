/* Verification and the memory plan, used from C. */
#include <math.h>

#include "check.h"

enum { N_VOCAB = 3, LENGTH = 2, SET_SIZE = 2 };
/* With top_k 1 they give the tokens 2, 0 and 1. A padding cell follows each. */
static const float kRows[LENGTH + 1][N_VOCAB + 1] = {
    {0, 1, 2, NAN}, {2, 1, 0, NAN}, {0, 2, 1, NAN}};
static tokendraw_request* request;

static tokendraw_draft draft_of(tokendraw_sequence* sequence, const tokendraw_token* tokens) {
  return (tokendraw_draft){.struct_size = sizeof(tokendraw_draft),
                           .sequence = sequence,
                           .tokens = {tokens, LENGTH},
                           .logits = kRows,
                           .n_logits = sizeof kRows / sizeof kRows[0][0],
                           .row_stride = N_VOCAB + 1};
}

static tokendraw_row row_of(tokendraw_sequence* sequence, int index, tokendraw_candidate* set) {
  return (tokendraw_row){.struct_size = sizeof(tokendraw_row),
                         .sequence = sequence,
                         .logits = kRows[index],
                         .n_logits = N_VOCAB,
                         .kept = set,
                         .kept_capacity = SET_SIZE};
}

static void test_a_chain_and_a_tree(tokendraw_sampler* sampler) {
  const uint32_t masks[] = {7, 6, 7};
  tokendraw_new_token made[LENGTH + 1];
  tokendraw_candidate top[LENGTH + 1];
  tokendraw_draft drafts[] = {draft_of(NULL, (tokendraw_token[]){2, 0}),
                              draft_of(NULL, (tokendraw_token[]){0, 2})};
  for (int i = 0; i < 2; ++i) OK(tokendraw_sequence_new(request, NULL, &drafts[i].sequence));
  drafts[0].masks = masks;
  REFUSED(tokendraw_verify(sampler, drafts, 2, TOKENDRAW_VERIFY_SHARED_NOISE), "n_mask_words");
  drafts[0].n_mask_words = 3;
  drafts[0].logprobs = TOKENDRAW_LOGPROBS_RAW;
  drafts[0].new_tokens = made;
  drafts[0].top = top;
  drafts[0].top_capacity = LENGTH + 1;
  drafts[1].parents = (int32_t[]){-1, -1};
  REFUSED(tokendraw_verify(sampler, drafts, 2, TOKENDRAW_VERIFY_BLOCK), "parents");
  REFUSED(tokendraw_verify(sampler, drafts, 2, 2), "verification");
  OK(tokendraw_verify(sampler, drafts, 2, TOKENDRAW_VERIFY_SHARED_NOISE));

  CHECK(drafts[0].n_accepted == 1 && drafts[0].token == 1);
  CHECK(made[0].token == 2 && made[1].token == 1 && made[1].n_top == 1 && top[1].id == 0);
  CHECK(fabs(made[1].logprob - (1 - log(1 + exp(1) + exp(2)))) < 1e-6);
  CHECK(drafts[1].n_accepted == 1 && drafts[1].last_accepted == 1 && drafts[1].token == 1);
  for (int i = 0; i < 2; ++i) {
    CHECK(tokendraw_sequence_history(drafts[i].sequence).size == 2);
    tokendraw_sequence_free(drafts[i].sequence);
  }
}

static void test_a_set_without_its_token(tokendraw_sampler* sampler) {
  tokendraw_candidate sets[LENGTH][SET_SIZE];
  tokendraw_draft draft = draft_of(NULL, (tokendraw_token[]){2, 1});
  OK(tokendraw_sequence_new(request, NULL, &draft.sequence));
  for (int i = 0; i < LENGTH; ++i) {
    tokendraw_row row = row_of(draft.sequence, i, sets[i]);
    OK(tokendraw_propose(sampler, &row, 1, i));
    CHECK(sets[i][0].id == row.token && sets[i][1].id == -1);
  }
  OK(tokendraw_sequence_roll_back(draft.sequence, LENGTH));
  draft.sets = sets[0];
  draft.n_set_entries = sizeof sets / sizeof sets[0][0];
  OK(tokendraw_verify(sampler, &draft, 1, TOKENDRAW_VERIFY_BLOCK));
  CHECK(draft.status == TOKENDRAW_STATUS_BAD_DRAFT && draft.token == -1);
  tokendraw_sequence_free(draft.sequence);
}

static void test_a_planned_round(void) {
  const tokendraw_workload workload = {.struct_size = sizeof workload,
                                       .draft_length = LENGTH,
                                       .verification = TOKENDRAW_VERIFY_BLOCK,
                                       .set_size = SET_SIZE,
                                       .context = 4};
  tokendraw_planned* planned = NULL;
  tokendraw_token tokens[LENGTH];
  tokendraw_draft draft = draft_of(NULL, tokens);
  OK(tokendraw_planned_new(request, &workload, &planned));
  REFUSED(tokendraw_planned_sequence(planned, 1, &draft.sequence), "sequence");
  OK(tokendraw_planned_sequence(planned, 0, &draft.sequence));
  tokendraw_row rows[LENGTH];
  for (int i = 0; i < LENGTH; ++i) {
    rows[i] = row_of(draft.sequence, i, tokendraw_planned_sets(planned) + i * SET_SIZE);
    OK(tokendraw_planned_propose(planned, &rows[i], 1, i));
    tokens[i] = rows[i].token;
  }
  OK(tokendraw_sequence_roll_back(draft.sequence, LENGTH));
  draft.sets = tokendraw_planned_sets(planned);
  draft.n_set_entries = (size_t)LENGTH * SET_SIZE;
  draft.new_tokens = tokendraw_planned_new_tokens(planned);
  OK(tokendraw_planned_verify(planned, &draft, 1));
  CHECK(draft.n_accepted == LENGTH && draft.new_tokens[LENGTH].token == 1);

  REFUSED(tokendraw_planned_verify(planned, &draft, 1), "needs 6, and the plan has 4");
  REFUSED(tokendraw_planned_sample(planned, rows, 2), "has 1 sequences and needs 2");
  OK(tokendraw_planned_sample(planned, rows, 1));
  CHECK(tokendraw_sequence_history(draft.sequence).size == 4);
  tokendraw_planned_free(planned);
}

static void test_a_plan(void) {
  const tokendraw_sampler_options cuda = {sizeof cuda, .backend = TOKENDRAW_BACKEND_CUDA};
  tokendraw_workload workload = {sizeof workload, .sequences = 5, .draft_length = 3,
                                 .sampler = &cuda};
  tokendraw_plan plan = {.struct_size = sizeof plan};
  OK(tokendraw_plan_memory(request, &workload, &plan));
  CHECK(plan.outputs == 20);
  workload.role = TOKENDRAW_ROLE_DRAFT;
  OK(tokendraw_plan_memory(request, &workload, &plan));
  CHECK(plan.outputs == 5 && strcmp(plan.parts[0].name, "scratch") == 0);
  size_t on_device = 0;
  for (size_t i = 0; i < plan.n_parts; ++i) on_device += plan.parts[i].device_bytes;
  CHECK(on_device > 0 && on_device + plan.host_bytes == plan.total_bytes);

  int32_t most = 0;
  OK(tokendraw_most_sequences(request, &workload, plan.total_bytes - 1, &most));
  CHECK(most == 4);
  tokendraw_planned* planned = NULL;
  REFUSED(tokendraw_planned_new(request, &workload, &planned), "backend");
  workload.has_budget = true;
  workload.budget = 77;
  REFUSED(tokendraw_plan_memory(request, &workload, &plan), "the budget is 77");
}

static void test_every_status_is_in_the_header(void) {
  CHECK(strcmp(tokendraw_status_name(TOKENDRAW_STATUS_HISTORY_FULL), "history_full") == 0);
  CHECK(strcmp(tokendraw_status_name(TOKENDRAW_STATUS_NO_SEQUENCE), "no_sequence") == 0);
  CHECK(strcmp(tokendraw_status_name(TOKENDRAW_STATUS_BAD_DRAFT), "bad_draft") == 0);
  CHECK(strcmp(tokendraw_status_name(1000), "unknown") == 0);
}

int main(void) {
  const char* json = "{\"top_k\": 1}";
  tokendraw_sampler* sampler = NULL;
  OK(tokendraw_request_new_from_json(json, strlen(json), N_VOCAB, NULL, &request));
  OK(tokendraw_sampler_new(N_VOCAB, NULL, &sampler));
  test_a_chain_and_a_tree(sampler);
  test_a_set_without_its_token(sampler);
  test_a_planned_round();
  test_a_plan();
  test_every_status_is_in_the_header();
  tokendraw_sampler_free(sampler);
  tokendraw_request_free(request);
  return 0;
}
