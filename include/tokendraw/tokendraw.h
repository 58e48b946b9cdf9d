/* The C API. docs/api.md is the manual.
 *
 * Errors.    A function that can fail returns a tokendraw_result, and on failure has changed
 *            nothing. A bad row of logits is no failure: it gets a status.
 * Ownership. What a *_new or *_clone function gives is the caller's, until its *_free, which takes
 *            NULL too. Handles may be freed in any order. No pointer that is passed in is kept,
 *            except a vocabulary's user_data and a head's weights and bias.
 * Threads.   Any number of threads may share a vocabulary, a request or a head. One thread at a
 *            time may use a sequence, a sampler, a batch or a planned sampler.
 * Growth.    Set struct_size to sizeof the struct. Fields are only ever added at the end, past any
 *            padding, and those that a program's struct lacks have their defaults.
 * Handles.   A function that returns no tokendraw_result must not be given a NULL handle.
 */
#ifndef TOKENDRAW_TOKENDRAW_H
#define TOKENDRAW_TOKENDRAW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tokendraw/version.h"

#define TOKENDRAW_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t tokendraw_token;
typedef struct tokendraw_vocabulary tokendraw_vocabulary;
typedef struct tokendraw_request tokendraw_request;
typedef struct tokendraw_sequence tokendraw_sequence;
typedef struct tokendraw_sampler tokendraw_sampler;
typedef struct tokendraw_batch tokendraw_batch;
typedef struct tokendraw_planned tokendraw_planned;
typedef struct tokendraw_head tokendraw_head;

/* TOKENDRAW_VERSION as the loaded library has it. */
TOKENDRAW_API int32_t tokendraw_version(void);

/* ---- Errors ---- */

typedef enum tokendraw_result {
  TOKENDRAW_OK,
  TOKENDRAW_INVALID, /* a bad setting or argument */
  TOKENDRAW_OUT_OF_MEMORY,
  TOKENDRAW_FAILED /* anything else, such as a thread that could not start */
} tokendraw_result;

/* The message of this thread's latest failure. It lasts until the next one. */
TOKENDRAW_API const char* tokendraw_last_error(void);

/* ---- Arrays ---- */

typedef struct tokendraw_text {
  const char* data; /* any bytes, with no terminator needed */
  size_t size;
} tokendraw_text;

typedef struct tokendraw_tokens {
  const tokendraw_token* data;
  size_t size;
} tokendraw_tokens;

/* ---- Vocabulary: for the settings that are given as text ---- */

/* Writes up to `capacity` tokens, adding no special ones, and returns how many the text has: if
 * that is more, it is called again with enough room. A negative result is a failure. It runs on
 * whichever threads make requests. */
typedef int32_t (*tokendraw_tokenize_fn)(void* user_data, tokendraw_text text,
                                         tokendraw_token* tokens, int32_t capacity);

typedef struct tokendraw_vocabulary_options {
  size_t struct_size;
  const tokendraw_text* texts; /* by token id: the bytes that each adds in mid-text */
  size_t n_texts;
  tokendraw_tokenize_fn tokenize;
  void* user_data; /* must last until the vocabulary is freed */
  tokendraw_tokens end_tokens;
} tokendraw_vocabulary_options;

TOKENDRAW_API tokendraw_result tokendraw_vocabulary_new(const tokendraw_vocabulary_options* options,
                                                        tokendraw_vocabulary** out);
TOKENDRAW_API void tokendraw_vocabulary_free(tokendraw_vocabulary* vocabulary);

/* ---- Request: checked settings, which never change ---- */

enum {
  TOKENDRAW_DIALECT_LLAMA_CPP,
  TOKENDRAW_DIALECT_VLLM,
  TOKENDRAW_DIALECT_TRANSFORMERS,
  TOKENDRAW_DIALECT_KOBOLDCPP,
  TOKENDRAW_DIALECT_TEXT_GENERATION_WEBUI
};
enum { TOKENDRAW_DRY_RULE_LLAMA_CPP, TOKENDRAW_DRY_RULE_MLXCEL };

typedef struct tokendraw_logit_bias {
  tokendraw_token token;
  float bias; /* -INFINITY bans the token */
} tokendraw_logit_bias;

/* Any setting, by any of its names, with its value as JSON: {"n_probs", "5"}. It never grows. */
typedef struct tokendraw_named_setting {
  const char* name;
  const char* value;
} tokendraw_named_setting;

/* docs/settings.md explains each field. Start from tokendraw_settings_init. A NULL array is unset,
 * and so is a field whose has_ flag is false. */
typedef struct tokendraw_settings {
  size_t struct_size;
  int32_t dialect;
  const char* const* samplers; /* stage names */
  size_t n_samplers;
  bool has_seed;
  uint64_t seed;

  double temperature;
  int32_t top_k;
  float top_p;
  float min_p;
  int32_t min_keep;

  float typical_p;
  float top_n_sigma;
  float top_a;
  float tfs_z;
  float epsilon_cutoff;
  float eta_cutoff;
  float top_h;
  bool p_less;

  float xtc_probability;
  float xtc_threshold;
  tokendraw_tokens xtc_protected_tokens;

  float dynatemp_range;
  float dynatemp_exponent;
  float smoothing_factor;
  float smoothing_curve;

  int32_t mirostat;
  float mirostat_tau;
  float mirostat_eta;
  float adaptive_target;
  float adaptive_decay;

  float repeat_penalty;
  float frequency_penalty;
  float presence_penalty;
  bool has_repeat_last_n;
  int32_t repeat_last_n;
  bool has_penalize_prompt;
  bool penalize_prompt;

  float dry_multiplier;
  float dry_base;
  int32_t dry_allowed_length;
  int32_t dry_penalty_last_n;
  int32_t dry_rule;
  bool dry_penalize_prompt;
  const tokendraw_text* dry_sequence_breakers;
  size_t n_dry_sequence_breakers;
  const tokendraw_tokens* dry_breaker_ids;
  size_t n_dry_breaker_ids;

  const tokendraw_logit_bias* logit_bias;
  size_t n_logit_bias;
  tokendraw_tokens allowed_token_ids;
  const tokendraw_tokens* bad_words_ids;
  size_t n_bad_words_ids;

  int32_t no_repeat_ngram_size;
  int32_t no_repeat_ngram_window;
  tokendraw_tokens no_repeat_ngram_exempt_tokens;

  int32_t min_tokens;
  tokendraw_tokens stop_token_ids;
  bool ignore_eos;

  int32_t thinking_budget;
  tokendraw_tokens thinking_start_tokens;
  tokendraw_tokens thinking_end_tokens;

  /* Newer settings get no field, and are given here. These replace what the fields say. */
  const tokendraw_named_setting* named;
  size_t n_named;
} tokendraw_settings;

/* Turns every stage off. `struct_size` is sizeof *settings. */
TOKENDRAW_API void tokendraw_settings_init(tokendraw_settings* settings, size_t struct_size);

/* Tokens from n_vocab on are padding. The vocabulary may be NULL. */
TOKENDRAW_API tokendraw_result tokendraw_request_new(const tokendraw_settings* settings,
                                                     int32_t n_vocab,
                                                     const tokendraw_vocabulary* vocabulary,
                                                     tokendraw_request** out);
TOKENDRAW_API tokendraw_result
tokendraw_request_new_from_json(const char* json, size_t size, int32_t n_vocab,
                                const tokendraw_vocabulary* vocabulary, tokendraw_request** out);

/* Zero is every field's default. */
typedef struct tokendraw_parse_options {
  size_t struct_size;
  tokendraw_text overrides;   /* a second request, whose settings replace the first's */
  const char* const* handled; /* fields that the caller applies itself, such as "response_format" */
  size_t n_handled;
} tokendraw_parse_options;

/* tokendraw_request_new_from_json, with options that may be NULL. */
TOKENDRAW_API tokendraw_result tokendraw_request_parse(const char* json, size_t size,
                                                       int32_t n_vocab,
                                                       const tokendraw_vocabulary* vocabulary,
                                                       const tokendraw_parse_options* options,
                                                       tokendraw_request** out);
TOKENDRAW_API void tokendraw_request_free(tokendraw_request* request);

/* The name of the index-th stage that runs, as a static string; NULL past the last. */
TOKENDRAW_API const char* tokendraw_request_stage(const tokendraw_request* request, size_t index);
/* The index-th setting that differs from its default and yet does nothing; NULL past the last.
 * `reason`, which may be NULL, receives why. Both last as long as the request. */
TOKENDRAW_API const char* tokendraw_request_inactive(const tokendraw_request* request, size_t index,
                                                     const char** reason);
/* The index-th field of its JSON that is left to the caller, in the same way. */
TOKENDRAW_API const char* tokendraw_request_passed_over(const tokendraw_request* request,
                                                        size_t index);
/* Which log-probabilities a JSON request asked for: a TOKENDRAW_LOGPROBS_ value. `n_top`, which may
 * be NULL, receives how many of the likeliest tokens it wants with them. */
TOKENDRAW_API int32_t tokendraw_request_logprobs(const tokendraw_request* request, int32_t* n_top);

/* ---- Sequence: one text being generated ---- */

/* Zero is every field's default. */
typedef struct tokendraw_sequence_options {
  size_t struct_size;
  int32_t capacity; /* tokens of history to reserve; 0 is 4,096. On a device, any other is final */
  bool has_seed;    /* replaces the request's */
  uint64_t seed;
  uint32_t stream; /* tells apart siblings that share a seed */
  /* The caller handles TOKENDRAW_STATUS_REWIND, by rewinding its model. */
  bool can_rewind __attribute__((aligned(8)));
} tokendraw_sequence_options;

/* The options may be NULL. */
TOKENDRAW_API tokendraw_result tokendraw_sequence_new(const tokendraw_request* request,
                                                      const tokendraw_sequence_options* options,
                                                      tokendraw_sequence** out);
TOKENDRAW_API tokendraw_result tokendraw_sequence_clone(const tokendraw_sequence* sequence,
                                                        tokendraw_sequence** out);
TOKENDRAW_API void tokendraw_sequence_free(tokendraw_sequence* sequence);

/* Sets *size to the bytes that the sequence and its request take, and writes them to `bytes` unless
 * that is NULL. It fails where they are more than `capacity`. */
TOKENDRAW_API tokendraw_result tokendraw_sequence_save(const tokendraw_sequence* sequence,
                                                       void* bytes, size_t capacity, size_t* size);
/* Gives a clone of the sequence that was saved, by this or any earlier release. */
TOKENDRAW_API tokendraw_result tokendraw_sequence_restore(const void* bytes, size_t size,
                                                          tokendraw_sequence** out);

/* Extends the prompt. After output it starts a new turn, in which all the history is the prompt. */
TOKENDRAW_API tokendraw_result tokendraw_sequence_accept_prompt(tokendraw_sequence* sequence,
                                                                const tokendraw_token* tokens,
                                                                size_t count);
/* Extends the output. Mirostat and adaptive-p learn only from the token that was just drawn. */
TOKENDRAW_API tokendraw_result tokendraw_sequence_accept(tokendraw_sequence* sequence,
                                                         const tokendraw_token* tokens,
                                                         size_t count);
/* Forgets the newest tokens, and all that was learnt from them. */
TOKENDRAW_API tokendraw_result tokendraw_sequence_roll_back(tokendraw_sequence* sequence,
                                                            int32_t count);
/* Rolls back and accepts as little as makes the history equal to these tokens. */
TOKENDRAW_API tokendraw_result tokendraw_sequence_follow(tokendraw_sequence* sequence,
                                                         const tokendraw_token* tokens,
                                                         size_t count);
TOKENDRAW_API tokendraw_result tokendraw_sequence_set_seed(tokendraw_sequence* sequence,
                                                           uint64_t seed, uint32_t stream);

/* A sequence without a seed picks one here or at its first draw. Earlier clones are independent. */
TOKENDRAW_API uint64_t tokendraw_sequence_seed(const tokendraw_sequence* sequence);
TOKENDRAW_API int32_t tokendraw_sequence_prompt_size(const tokendraw_sequence* sequence);
/* Prompt, then output. It lasts until the sequence next changes. */
TOKENDRAW_API tokendraw_tokens tokendraw_sequence_history(const tokendraw_sequence* sequence);

/* docs/steering.md explains these three. A rewind may still take back the held tokens. */
TOKENDRAW_API int32_t tokendraw_sequence_n_held(const tokendraw_sequence* sequence);
/* 0 where the output does not end in a loop. */
TOKENDRAW_API int32_t tokendraw_sequence_loop_period(const tokendraw_sequence* sequence);
TOKENDRAW_API bool tokendraw_sequence_is_thinking(const tokendraw_sequence* sequence);

/* ---- Watermark: docs/watermark.md ---- */

typedef struct tokendraw_detection {
  size_t struct_size; /* the caller sets this, and zeroes the rest */
  double p_value;     /* the chance that text which was written without the key scores this much */
  double log10_p_value;
  double score;
  int32_t n_scored;
} tokendraw_detection;

/* The key that the setting `watermark_key` reads from a text. An integer is its own key. */
TOKENDRAW_API tokendraw_result tokendraw_watermark_key(tokendraw_text text, uint64_t* out);
TOKENDRAW_API tokendraw_result tokendraw_detect(const tokendraw_token* tokens, size_t count,
                                                uint64_t key, tokendraw_detection* out);
TOKENDRAW_API tokendraw_result tokendraw_detect_text(const tokendraw_vocabulary* vocabulary,
                                                     tokendraw_text text, uint64_t key,
                                                     tokendraw_detection* out);

/* ---- Sampler: the scratch memory and threads that draws use ---- */

enum { TOKENDRAW_BACKEND_CPU, TOKENDRAW_BACKEND_CUDA, TOKENDRAW_BACKEND_CUDA_EMULATED };
enum { TOKENDRAW_F32, TOKENDRAW_F16, TOKENDRAW_BF16 };
enum {
  TOKENDRAW_LOGPROBS_NONE,
  TOKENDRAW_LOGPROBS_RAW,
  TOKENDRAW_LOGPROBS_FINAL,
  TOKENDRAW_LOGPROBS_REQUESTED
};
enum {
  TOKENDRAW_STATUS_OK,
  TOKENDRAW_STATUS_NAN,          /* a token that nothing bans has a NaN logit */
  TOKENDRAW_STATUS_NO_CANDIDATE, /* every token is banned */
  TOKENDRAW_STATUS_HISTORY_FULL, /* a sequence on a device has used up its capacity */
  TOKENDRAW_STATUS_NO_SEQUENCE,  /* the row names an empty slot */
  TOKENDRAW_STATUS_BAD_DRAFT,    /* a draft's set is no distribution, or lacks its token */
  TOKENDRAW_STATUS_REWIND        /* no failure: the text goes back by TOKENDRAW_TAKE_BACK(token) */
};
#define TOKENDRAW_TAKE_BACK(token) ((token) < 0 ? -1 - (token) : 0)

/* Zero is every field's default. */
typedef struct tokendraw_sampler_options {
  size_t struct_size;
  int32_t threads;  /* for batches, the caller's included; 0 is 1 */
  const char* simd; /* a vector target; NULL is the best */
  int32_t backend;
} tokendraw_sampler_options;

typedef struct __attribute__((aligned(8))) tokendraw_candidate {
  tokendraw_token id;
  float logit;
  float probability;
  float logprob;
} tokendraw_candidate;

/* One row of a batch. Zero is every input's default, and no output changes the token. */
typedef struct tokendraw_row {
  size_t struct_size;
  tokendraw_sequence* sequence; /* no two rows of a batch may share one */
  const void* logits;           /* in host memory, aligned to its type; it is only read */
  size_t n_logits;
  int32_t dtype;
  const tokendraw_token* ids; /* if set, logit i is that of ids[i], and all others are banned */
  const uint32_t* mask;       /* bit (id % 32) of word (id / 32) is set where id is allowed */
  size_t n_mask_words;        /* the tokens past them are banned */
  uint32_t attempt;           /* raise it to draw afresh at one position */
  bool has_stage_range;       /* runs only stages [first_stage, last_stage) */
  int32_t first_stage;
  int32_t last_stage;

  tokendraw_candidate* kept; /* receives the survivors in rank order, as many as fit */
  size_t kept_capacity;
  float* processed; /* receives n_vocab final logits, with removed tokens at -INFINITY */
  size_t processed_capacity;
  int32_t logprobs;         /* which distribution `logprob` and `top` describe */
  tokendraw_candidate* top; /* receives its likeliest tokens */
  size_t top_capacity;

  /* The result. */
  int32_t status;
  tokendraw_token token; /* negative unless the status is ok */
  float logprob;
  int32_t n_kept; /* it may exceed kept_capacity */
  int32_t n_top;

  const tokendraw_head* head; /* makes `logits` a hidden state for this head */
} tokendraw_row;

/* It serves any request of up to n_vocab tokens. The options may be NULL. */
TOKENDRAW_API tokendraw_result tokendraw_sampler_new(int32_t n_vocab,
                                                     const tokendraw_sampler_options* options,
                                                     tokendraw_sampler** out);
TOKENDRAW_API void tokendraw_sampler_free(tokendraw_sampler* sampler);

/* Draws each row's next token without accepting it. Only a batch larger than any before it
 * allocates. */
TOKENDRAW_API tokendraw_result tokendraw_draw(tokendraw_sampler* sampler, tokendraw_row* rows,
                                              size_t n_rows);
/* Draws, accepts each token whose status is ok, and makes each rewind. */
TOKENDRAW_API tokendraw_result tokendraw_sample(tokendraw_sampler* sampler, tokendraw_row* rows,
                                                size_t n_rows);

/* The vector target in use. It lasts as long as the sampler. */
TOKENDRAW_API const char* tokendraw_sampler_simd(const tokendraw_sampler* sampler);
/* A static string. */
TOKENDRAW_API const char* tokendraw_status_name(int32_t status);

/* ---- Speculative decoding: docs/speculation.md ---- */

enum { TOKENDRAW_VERIFY_SHARED_NOISE, TOKENDRAW_VERIFY_BLOCK };

/* Describes one new token, as a row's result does. It never grows. */
typedef struct tokendraw_new_token {
  int32_t status;
  tokendraw_token token;
  float logprob;
  int32_t n_kept;
  int32_t n_top;
} tokendraw_new_token;

/* One sequence's draft, and the target's logits for it. Zero is every input's default. */
typedef struct tokendraw_draft {
  size_t struct_size;
  tokendraw_sequence* sequence; /* without the draft; no two drafts of a batch may share one */
  tokendraw_tokens tokens;
  /* Makes the draft a tree, for shared noise: the earlier token that each follows, or -1. */
  const int32_t* parents;
  /* For block verification: an equal share for each token, as tokendraw_propose left it. NULL: the
   * tokens were not drawn at random. */
  const tokendraw_candidate* sets;
  size_t n_set_entries;

  const void* logits; /* tokens.size + 1 rows: row 0 follows the history, row i + 1 token i */
  size_t n_logits;    /* in all of them */
  int32_t dtype;
  int64_t row_stride;    /* elements; 0 is n_vocab */
  const uint32_t* masks; /* a row each */
  size_t n_mask_words;
  int64_t mask_stride; /* words; 0 is mask_width */

  int32_t logprobs;
  tokendraw_new_token* new_tokens; /* NULL, or room for tokens.size + 1 */
  tokendraw_candidate* top;        /* an equal share for each of those */
  size_t top_capacity;

  /* The result. The accepted tokens, and then `token`, have joined the sequence. */
  int32_t status;        /* of the row after the accepted tokens */
  tokendraw_token token; /* the target's own; negative unless the status is ok */
  int32_t n_accepted;
  int32_t last_accepted; /* an index into the draft, or -1 */

  int32_t mask_width;         /* words in each mask; 0 is those that n_vocab needs */
  const tokendraw_head* head; /* makes `logits` hidden states for this head */
} tokendraw_draft;

/* `mode` is a TOKENDRAW_VERIFY_ value. Only a batch larger than any before it, or a history past
 * its capacity, allocates. */
TOKENDRAW_API tokendraw_result tokendraw_verify(tokendraw_sampler* sampler, tokendraw_draft* drafts,
                                                size_t n_drafts, int32_t mode);
/* The drafter's tokendraw_sample for block verification. It draws among as many of the best
 * survivors as `kept` holds, and leaves there the token's share of the draft's sets. `n_drafted`
 * counts the tokens that each sequence has proposed so far in this round. */
TOKENDRAW_API tokendraw_result tokendraw_propose(tokendraw_sampler* sampler, tokendraw_row* rows,
                                                 size_t n_rows, int32_t n_drafted);

/* ---- Batch: sequences in numbered slots, on the host or a device ----
 * tokendraw/batch.h and tokendraw/speculate.h give the contracts, under the same names. Arrays are
 * in the memory of the batch's back end, and a stream is a cudaStream_t or NULL. */

/* Zero is every field's default. */
typedef struct tokendraw_batch_options {
  size_t struct_size;
  int32_t backend;
  int32_t threads; /* 0 is 1 */
  bool always_grows;
} tokendraw_batch_options;

/* What one row asks for. It never grows. */
typedef struct tokendraw_row_options {
  uint32_t attempt;
  int32_t top; /* -1: the request's n_probs */
  int32_t kept;
  uint8_t logprobs;
  bool processed;
} tokendraw_row_options;

/* Zero is every field's default, and an output that is NULL is not computed. */
typedef struct tokendraw_step {
  size_t struct_size;
  const void* logits;
  int32_t dtype;
  int32_t n_rows; /* in verification, the sequences */
  int64_t row_stride;
  const int32_t* slots;
  const uint32_t* masks;
  int64_t mask_stride;
  int32_t mask_words;

  uint32_t attempt;
  int32_t logprobs;
  const tokendraw_row_options* row_options;

  tokendraw_token* tokens;
  tokendraw_new_token* draws;
  tokendraw_candidate* top;
  tokendraw_candidate* kept;
  int32_t top_size;
  int32_t kept_size;
  float* processed;
  int64_t processed_stride;

  void* scratch;
  size_t scratch_bytes;
  void* stream;

  int32_t* ranks;
  const tokendraw_token* given;
  float* entropies;
  const tokendraw_head* head;
} tokendraw_step;

/* How one round ended. It never grows. */
typedef struct tokendraw_verdict {
  int32_t status;
  tokendraw_token token;
  int32_t n_accepted;
  int32_t last_accepted;
} tokendraw_verdict;

/* Zero is every field's default. */
typedef struct tokendraw_batch_drafts {
  size_t struct_size;
  int32_t draft_length;
  int32_t set_size;
  const int32_t* lengths;
  const tokendraw_token* tokens;
  const int32_t* parents;
  const tokendraw_candidate* sets;
  bool by_position;
  const int32_t* first_rows;
  tokendraw_verdict* verdicts;
} tokendraw_batch_drafts;

/* The options may be NULL. */
TOKENDRAW_API tokendraw_result tokendraw_batch_new(int32_t n_vocab, int32_t n_slots,
                                                   const tokendraw_batch_options* options,
                                                   tokendraw_batch** out);
TOKENDRAW_API void tokendraw_batch_free(tokendraw_batch* batch);

TOKENDRAW_API tokendraw_result tokendraw_batch_join(tokendraw_batch* batch, int32_t slot,
                                                    const tokendraw_sequence* sequence,
                                                    void* stream);
TOKENDRAW_API tokendraw_result tokendraw_batch_leave(tokendraw_batch* batch, int32_t slot,
                                                     void* stream);
/* Gives a copy, which the caller frees. */
TOKENDRAW_API tokendraw_result tokendraw_batch_read(tokendraw_batch* batch, int32_t slot,
                                                    void* stream, tokendraw_sequence** out);
TOKENDRAW_API tokendraw_result tokendraw_batch_roll_back(tokendraw_batch* batch, int32_t slot,
                                                         int32_t count, void* stream);
TOKENDRAW_API tokendraw_result tokendraw_batch_accept(tokendraw_batch* batch,
                                                      const tokendraw_token* tokens,
                                                      const int32_t* slots, int32_t n_rows,
                                                      void* stream);

/* Enough for any of the four calls below with this many rows. */
TOKENDRAW_API tokendraw_result tokendraw_batch_scratch_bytes(const tokendraw_batch* batch,
                                                             int32_t n_rows, size_t* out);
TOKENDRAW_API tokendraw_result tokendraw_batch_draw(tokendraw_batch* batch,
                                                    const tokendraw_step* step);
/* Draws, and accepts each token whose status is ok. */
TOKENDRAW_API tokendraw_result tokendraw_batch_sample(tokendraw_batch* batch,
                                                      const tokendraw_step* step);
TOKENDRAW_API tokendraw_result tokendraw_batch_propose(tokendraw_batch* batch,
                                                       const tokendraw_step* step,
                                                       int32_t n_drafted);
/* The step's logits, masks, tokens, draws and top have draft_length + 1 rows for each sequence. It
 * may set no attempt, kept or processed. */
TOKENDRAW_API tokendraw_result tokendraw_batch_verify(tokendraw_batch* batch,
                                                      const tokendraw_step* step,
                                                      const tokendraw_batch_drafts* drafts,
                                                      int32_t mode);

/* ---- Head: an output layer that computes only the logits that can matter ----
 * tokendraw/head.h gives the contracts, under the same names. */

/* Zero is the default of every field after `width`. */
typedef struct tokendraw_head_options {
  size_t struct_size;
  const void* weights; /* they and the bias must outlive the head, and never change */
  int32_t n_vocab;
  int32_t width;
  int32_t dtype;
  int32_t backend;
  int64_t row_bytes;
  void (*decode)(const void* row, float* weights, int64_t width);
  const float* bias;
  float scale; /* 0 is 1 */
  float soft_cap;

  const float* calibration; /* hidden states in host memory, one after another */
  size_t n_calibration;     /* elements */
  double risk;
  bool draft;
  int32_t threads; /* 0 is 1 */
  const char* cache;
  const char* simd;
  void (*progress)(void* user_data, double done);
  void* user_data; /* with no calibration, it must last until the head is freed */
} tokendraw_head_options;

typedef struct tokendraw_head_info {
  size_t struct_size; /* the caller sets this, and zeroes the rest */
  int32_t bits;
  bool from_cache;
  double expected_share;
  size_t screen_bytes;
  size_t host_bytes;
  size_t device_bytes;
  int64_t rows;
  int64_t exact_logits;
} tokendraw_head_info;

TOKENDRAW_API tokendraw_result tokendraw_head_new(const tokendraw_head_options* options,
                                                  tokendraw_head** out);
TOKENDRAW_API void tokendraw_head_free(tokendraw_head* head);
TOKENDRAW_API tokendraw_result tokendraw_head_describe(const tokendraw_head* head,
                                                       tokendraw_head_info* info);
/* Writes n_vocab logits for each hidden state. Sizes count elements. */
TOKENDRAW_API tokendraw_result tokendraw_head_logits(const tokendraw_head* head, const void* hidden,
                                                     size_t n_hidden, int32_t dtype, float* out,
                                                     size_t n_out, void* stream);
/* What a step on a device needs beside tokendraw_batch_scratch_bytes. */
TOKENDRAW_API tokendraw_result tokendraw_head_scratch_bytes(const tokendraw_head* head,
                                                            int32_t n_rows, size_t* out);

/* ---- The memory plan: docs/memory.md ---- */

enum { TOKENDRAW_ROLE_TARGET, TOKENDRAW_ROLE_DRAFT };

/* Zero is every field's default. */
typedef struct tokendraw_workload {
  size_t struct_size;
  int32_t role;
  int32_t sequences; /* 0 is 1 */
  int32_t draft_length;
  int32_t verification;
  int32_t set_size; /* entries in a draft token's set; 0 is 256 */
  int32_t context;  /* tokens of history for each sequence; 0 is 4,096 */
  const tokendraw_sampler_options* sampler;
  bool has_budget;
  size_t budget;              /* bytes, host and device together */
  const tokendraw_head* head; /* that the rows will come from */
} tokendraw_workload;

typedef struct tokendraw_plan_part {
  const char* name; /* a static string */
  size_t host_bytes;
  size_t device_bytes;
} tokendraw_plan_part;

typedef struct tokendraw_plan {
  size_t struct_size; /* the caller sets this, and zeroes the rest */
  int64_t outputs;    /* the rows of logits that one call may bring */
  size_t host_bytes;
  size_t device_bytes;
  size_t total_bytes;
  size_t n_parts;
  tokendraw_plan_part parts[8];
} tokendraw_plan;

/* What tokendraw_planned_new allocates. A plan over the budget fails, with both numbers. */
TOKENDRAW_API tokendraw_result tokendraw_plan_memory(const tokendraw_request* request,
                                                     const tokendraw_workload* workload,
                                                     tokendraw_plan* plan);
/* The most sequences with which the workload fits `budget` bytes. It may be 0. */
TOKENDRAW_API tokendraw_result tokendraw_most_sequences(const tokendraw_request* request,
                                                        const tokendraw_workload* workload,
                                                        size_t budget, int32_t* out);

/* A sampler on the CPU with its sequences and buffers, all allocated here. */
TOKENDRAW_API tokendraw_result tokendraw_planned_new(const tokendraw_request* request,
                                                     const tokendraw_workload* workload,
                                                     tokendraw_planned** out);
TOKENDRAW_API void tokendraw_planned_free(tokendraw_planned* planned);

/* These three lend what the planned sampler owns: never free it. Sequence i starts empty, with
 * stream i. There is a new token for each output, and a set for each draft token of a target that
 * verifies by blocks. */
TOKENDRAW_API tokendraw_result tokendraw_planned_sequence(tokendraw_planned* planned, int32_t index,
                                                          tokendraw_sequence** out);
TOKENDRAW_API tokendraw_new_token* tokendraw_planned_new_tokens(tokendraw_planned* planned);
TOKENDRAW_API tokendraw_candidate* tokendraw_planned_sets(tokendraw_planned* planned);

/* They allocate nothing. More sequences, outputs or history than planned fail, with both numbers.
 */
TOKENDRAW_API tokendraw_result tokendraw_planned_sample(tokendraw_planned* planned,
                                                        tokendraw_row* rows, size_t n_rows);
TOKENDRAW_API tokendraw_result tokendraw_planned_propose(tokendraw_planned* planned,
                                                         tokendraw_row* rows, size_t n_rows,
                                                         int32_t n_drafted);
TOKENDRAW_API tokendraw_result tokendraw_planned_verify(tokendraw_planned* planned,
                                                        tokendraw_draft* drafts, size_t n_drafts);

#ifdef __cplusplus
}
#endif

#endif
