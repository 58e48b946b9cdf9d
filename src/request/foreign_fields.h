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
     "is_assistant", "length_penalty", "low_memory", "max_cache_len", "max_matching_ngram_size",
     "max_time", "max_window_size", "num_assistant_tokens", "num_assistant_tokens_schedule",
     "num_return_sequences", "output_attentions", "output_hidden_states", "output_logits",
     "output_scores", "pad_token_id", "prefill_chunk_size", "prompt_lookup_num_tokens",
     "renormalize_logits", "return_dict_in_generate", "return_legacy_cache", "speculation_type",
     "stop_strings", "target_lookbehind", "transformers_version", "trust_remote_code", "use_cache",
     "use_mtp",
     // Whisper's generation_config.json
     "alignment_heads", "is_multilingual", "lang_to_id", "language", "max_initial_timestamp_index",
     "no_timestamps_token_id", "prev_sot_token_id", "task", "task_to_id",
     // SillyTavern
     "add_bos_token", "api_server", "api_type", "can_abort", "extensions", "genamt", "gui_settings",
     "ignore_eos_token", "json_schema_allow_empty", "legacy_api", "max_tokens_second",
     "negative_prompt", "rep_pen_size", "singleline", "speculative_ngram", "stopping_strings",
     "streaming", "use_world_info",
     // koboldcpp
     "bypass_eos", "genkey", "grammar_retain_state", "images", "max_context_length", "memory",
     "quiet", "render_special", "stop_sequence", "trim_stop", "use_authors_note", "use_memory",
     "use_story",
     // text-generation-webui
     "auto_max_new_tokens", "custom_stopping_strings", "static_cache", "truncation_length",
     // Ollama
     "context", "keep_alive", "low_vram", "main_gpu", "num_batch", "num_ctx", "num_gpu", "num_keep",
     "num_predict", "num_thread", "numa", "raw", "template", "think", "use_mlock", "use_mmap",
     // SGLang
     "input_ids", "logprob_start_len", "lora_path", "no_stop_trim", "return_hidden_states",
     "return_text_in_logprobs", "rid", "stop_regex"});

// Objects that hold more of the request's fields.
inline constexpr auto kNestingFields = std::to_array<std::string_view>(
    {"extra_body", "extra_args", "vllm_xargs", "options", "sampling_params"});

// The three ways to list the stages.
inline constexpr auto kOrderFields =
    std::to_array<std::string_view>({"samplers", "sampler_order", "sampler_priority"});

// Its meaning depends on other fields, so read_front_end reads it.
struct FrontEndField {
  std::string_view name;
  std::string_view alias;
  bool is_passed_over = false;  // it is read, and yet left to the caller
};

inline constexpr auto kFrontEndFields = std::to_array<FrontEndField>({
    {"sampler_order"},
    {"sampler_priority"},
    {"temperature_last"},
    {"dynamic_temperature", "dynatemp"},
    {"dynatemp_low", "min_temp"},
    {"dynatemp_high", "max_temp"},
    {"banned_tokens"},
    {"custom_token_bans"},
    {"max_length", "", true},
    {"max_new_tokens", "", true},
});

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
    {"grammar_string", "[]", kUseAMask},
    {"regex_pattern", "[]", kUseAMask},
    {"regex", "[]", kUseAMask},
    {"ebnf", "[]", kUseAMask},
    {"structural_tag", "[]", kUseAMask},
    {"format", "[]", kUseAMask},
    {"penalize_nl", "[true]"},
    {"penalize_newline", "[true]"},
    {"loop_detect_window", "[0]"},
    {"token_ids_logprob"},
    {"custom_logit_processor"},
    {"return_timestamps", "[false]"},
    {"encoder_rep_pen", "[1]"},
    {"token_healing", "[false]"},
    {"logprob_token_ids"},
    {"prompt_logprobs"},
    {"logits_processors"},
    {"use_beam_search", "[false]"},
    {"watermarking", "[false]"},
    {"assistant_ensemble_weight"},
    {"constraints"},
    {"dola_layers"},
    {"encoder_no_repeat_ngram_size", "[0]"},
    {"encoder_repetition_penalty", "[1]"},
    {"exponential_decay_length_penalty"},
    {"force_words_ids"},
    {"guidance_scale", "[1]"},
    {"num_beam_groups", "[1]"},
    {"num_beams", "[1]"},
    {"penalty_alpha", "[0]"},
    {"remove_invalid_values", "[false]"},
    {"watermarking_config"},
});

}  // namespace tokendraw
