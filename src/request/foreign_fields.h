// The fields of other engines' requests that have no setting here.
#pragma once

#include <array>
#include <string_view>

namespace tokendraw {

// They do not bear on how a token is drawn from its row, so they are passed over, and listed.
inline constexpr auto kUnrelatedFields = std::to_array<std::string_view>(
    {// OpenAI
     "access_programs", "audio", "background", "background_options", "best_of",
     "context_management", "conversation", "echo", "functions", "image", "include", "input",
     "instructions", "max_completion_tokens", "max_output_tokens", "max_tokens", "max_tool_calls",
     "messages", "metadata", "modalities", "model", "moderation", "n", "parallel_tool_calls",
     "prediction", "previous_response_id", "prompt", "prompt_cache_key", "prompt_cache_options",
     "prompt_cache_retention", "reasoning", "reasoning_effort", "safety_identifier", "service_tier",
     "stop", "storage_routing", "store", "stream", "stream_options", "suffix", "tools",
     "truncation", "user", "verbosity", "web_search_options",
     // llama-server
     "add_generation_prompt", "api_key", "backend_sampling", "cache_prompt", "chat_format",
     "chat_parser", "chat_template_kwargs", "continue_final_message", "generation_prompt",
     "grammar_lazy", "grammar_triggers", "grammar_type", "id_slot", "image_data", "input_extra",
     "input_prefix", "input_suffix", "lora", "message_delimiters", "n_cache_reuse", "n_cmpl",
     "n_ctx", "n_discard", "n_indent", "n_keep", "n_predict", "parse_tool_calls",
     "preserved_tokens", "reasoning_control", "reasoning_format", "reasoning_in_content",
     "response_fields", "return_progress", "return_tokens", "slot_id", "speculative",
     "sse_ping_interval", "stop_sequences", "system", "system_prompt", "t_max_predict_ms",
     "t_max_prompt_ms", "thinking_forced_open", "timings_per_token", "verbose",
     // vLLM
     "add_special_tokens", "cache_salt", "chat_template", "detokenize", "documents",
     "ec_transfer_params", "flat_logprobs", "include_reasoning", "include_stop_str_in_output",
     "kv_transfer_params", "media_io_kwargs", "mm_processor_kwargs", "output_kind", "priority",
     "prompt_embeds", "request_id", "return_mm_kwargs", "return_prompt_text", "return_token_ids",
     "return_token_offsets", "return_tokens_as_token_ids", "routed_experts_prompt_start",
     "session_id", "skip_special_tokens", "spaces_between_special_tokens", "stream_interval",
     "truncate_prompt_tokens", "truncation_side",
     // transformers. Its beam options do nothing with one beam.
     "_commit_hash", "_from_model_config", "assistant_confidence_threshold", "assistant_early_exit",
     "assistant_lookbehind", "attn_implementation", "bos_token_id", "cache_config",
     "cache_implementation", "compile_config", "continuous_batching_config",
     "decoder_start_token_id", "disable_compile", "diversity_penalty", "early_stopping",
     "is_assistant", "length_penalty", "low_memory", "max_cache_len", "max_length",
     "max_matching_ngram_size", "max_new_tokens", "max_time", "max_window_size",
     "num_assistant_tokens", "num_assistant_tokens_schedule", "num_return_sequences",
     "output_attentions", "output_hidden_states", "output_logits", "output_scores", "pad_token_id",
     "prefill_chunk_size", "prompt_lookup_num_tokens", "renormalize_logits",
     "return_dict_in_generate", "return_legacy_cache", "speculation_type", "stop_strings",
     "target_lookbehind", "transformers_version", "trust_remote_code", "use_cache", "use_mtp"});

// It would change the token or what is reported of it. It is refused unless it is empty or neutral,
// or the caller handles it.
struct LackingField {
  std::string_view name;
  std::string_view neutral = "[]";  // the values that change nothing, as a JSON array
  std::string_view advice;
  std::string_view member;  // of an object, the JSON pointer to the one value that matters
};

inline constexpr std::string_view kUseAMask =
    "; compile it with a grammar engine, and pass the token mask to each draw";

inline constexpr auto kLackingFields = std::to_array<LackingField>({
    {"grammar", "[]", kUseAMask},
    {"json_schema", "[]", kUseAMask},
    {"response_format", R"(["text"])", kUseAMask, "/type"},
    {"text", R"(["text"])", kUseAMask, "/format/type"},
    {"tool_choice", R"(["auto", "none"])", kUseAMask, "/type"},
    {"function_call", R"(["auto", "none"])", kUseAMask},
    {"structured_outputs", "[]", kUseAMask},
    {"guided_choice", "[]", kUseAMask},
    {"guided_grammar", "[]", kUseAMask},
    {"guided_json", "[]", kUseAMask},
    {"guided_regex", "[]", kUseAMask},
    {"penalize_nl", "[true]"},
    {"token_healing", "[false]"},
    {"repetition_detection", "[0]", "", "/max_pattern_size"},
    {"logprob_token_ids"},
    {"prompt_logprobs"},
    {"logits_processors"},
    {"use_beam_search", "[false]"},
    {"watermarking", "[false]"},
    {"assistant_ensemble_weight"},
    {"begin_suppress_tokens"},
    {"constraints"},
    {"dola_layers"},
    {"encoder_no_repeat_ngram_size", "[0]"},
    {"encoder_repetition_penalty", "[1]"},
    {"exponential_decay_length_penalty"},
    {"force_words_ids"},
    {"forced_bos_token_id"},
    {"forced_decoder_ids"},
    {"forced_eos_token_id"},
    {"guidance_scale", "[1]"},
    {"min_length", "[0]", "; min_tokens counts the output alone"},
    {"num_beam_groups", "[1]"},
    {"num_beams", "[1]"},
    {"penalty_alpha", "[0]"},
    {"remove_invalid_values", "[false]"},
    {"watermarking_config"},
});

}  // namespace tokendraw
