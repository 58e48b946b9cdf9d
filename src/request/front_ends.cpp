#include "request/front_ends.h"

#include "request/names.h"
#include "request/orders.h"
#include "request/origin.h"
#include "request/registry.h"

namespace tokendraw {
namespace {

constexpr std::int32_t kWhole = -1;

class FrontEnd {
 public:
  FrontEnd(const GivenFields& given, Settings& settings) : given_(given), s_(settings) {}

  void find_dialect() {
    origin_ = origin_of(given_, s_);
    if (!given_.has("dialect")) s_.dialect = dialect_of(origin_);
  }

  void convert_units() {
    if (is_webui() || origin_ == Origin::sillytavern) {
      s_.epsilon_cutoff = static_cast<float>(s_.epsilon_cutoff * 1e-4);
      s_.eta_cutoff = static_cast<float>(s_.eta_cutoff * 1e-4);
    }
    if (is_webui()) convert_for_webui();
    if (s_.dialect == Dialect::koboldcpp) convert_for_koboldcpp();
    if (origin_ == Origin::tabby) {
      s_.penalize_prompt = s_.penalize_prompt.value_or(true);
      if (s_.dry_penalty_last_n == 0) s_.dry_penalty_last_n = kWhole;
      if (s_.adaptive_target == 1) s_.adaptive_target = -1;
    }
    if (origin_ == Origin::sglang) s_.penalize_prompt = s_.penalize_prompt.value_or(false);
    // These two engines have no windows, so SillyTavern's zeros turn nothing off.
    if (origin_ == Origin::sillytavern &&
        (s_.dialect == Dialect::vllm || s_.dialect == Dialect::transformers)) {
      if (s_.repeat_last_n == 0) s_.repeat_last_n.reset();
      if (s_.dry_penalty_last_n == 0) s_.dry_penalty_last_n = kWhole;
    }
  }

  // Only transformers counts the prompt in it.
  void read_min_length() {
    const bool counts_output = origin_ == Origin::sillytavern || origin_ == Origin::tabby;
    if (!counts_output || !given_.has("min_length") || s_.min_tokens != 0) return;
    s_.min_tokens = std::get<std::int32_t>(s_.get("min_length"));
    s_.set("min_length", 0);
  }

  // Front ends give dynamic temperature's two ends, in place of `temperature`.
  void read_dynamic_temperature() {
    const Value* toggle = given_.find("dynamic_temperature");
    const Value* low = given_.find("dynatemp_low");
    const Value* high = given_.find("dynatemp_high");
    if (toggle == nullptr && low == nullptr && high == nullptr) return;
    const double coldest = low != nullptr ? low->as<double>() : 1;
    const double hottest = high != nullptr ? high->as<double>() : 1;
    // TabbyAPI has no switch, and text-generation-webui leaves it out of a preset when it is off.
    if (!(toggle != nullptr ? toggle->as<bool>() : !is_webui() && hottest > coldest)) {
      for (const Value* end : {low, high}) {
        if (end != nullptr) s_.passed_over.emplace_back(end->field());
      }
      return;
    }
    if (low == nullptr && high == nullptr && given_.has("dynatemp_range")) return;
    if (coldest < 0) low->refuse("0 or more");
    if (hottest < coldest) refuse("dynatemp_high", "must be at least dynatemp_low");
    s_.temperature = (coldest + hottest) / 2;
    s_.dynatemp_range = static_cast<float>((hottest - coldest) / 2);
  }

  // SillyTavern has a line for each entry, and the others ids with commas between them. A string in
  // a list, or a line in quotes, is a phrase.
  void read_bans(const Value& value) {
    if (!value.json().is_string()) {
      for (const Value& item : value.items()) {
        if (item.json().is_string()) {
          item.read(texts_in(s_, "banned_strings"));
        } else {
          ban(item.as<std::vector<Token>>());
        }
      }
      return;
    }
    const bool may_hold_text = origin_ == Origin::sillytavern && value.field() == "banned_tokens";
    for (const std::string_view line :
         pieces_of(value.text(), "\n", may_hold_text ? "\r" : " \r")) {
      if (line.size() > 1 && line.starts_with('"') && line.ends_with('"')) {
        if (line.size() > 2)
          texts_in(s_, "banned_strings").emplace_back(line.substr(1, line.size() - 2));
        continue;
      }
      const bool is_text = may_hold_text && !(line.starts_with('[') && line.ends_with(']'));
      ban(is_text ? value.tokenize(line) : value.list_in<std::vector<Token>>(line));
    }
  }

  // The caller still has to stop there, so the field stays among those that are passed over.
  void read_length_limit(const Value& value, std::string_view setting) {
    if (given_.has("forced_eos_token_id") && !given_.has(setting))
      s_.set(setting, value.as<std::int32_t>());
  }

 private:
  [[nodiscard]] bool is_webui() const { return s_.dialect == Dialect::text_generation_webui; }

  void convert_for_webui() {
    if (s_.repeat_last_n == 0) s_.repeat_last_n = kWhole;
    if (s_.adaptive_target == 0) s_.adaptive_target = -1;
    // It has no window for DRY alone.
    const bool has_own = given_.has("dry_penalty_last_n") && origin_ != Origin::sillytavern;
    if (!has_own && s_.dry_multiplier != 0) {
      s_.dry_penalty_last_n = s_.repeat_last_n.value_or(Penalties::default_window(s_.dialect));
    } else if (s_.dry_penalty_last_n == 0) {
      s_.dry_penalty_last_n = kWhole;
    }
  }

  void convert_for_koboldcpp() {
    if (s_.repeat_last_n == 0) s_.repeat_last_n = 1;
    if (s_.dry_penalty_last_n == 0) s_.dry_penalty_last_n = kWhole;
    if (s_.dry_multiplier != 0) {
      if (!given_.has("dry_penalty_last_n"))
        s_.dry_penalty_last_n = Penalties::default_window(s_.dialect);
      if (!s_.dry_sequence_breakers) s_.dry_sequence_breakers.emplace();
    }
    if (s_.xtc_probability != 0 && !given_.has("xtc_threshold")) s_.xtc_threshold = 0.2F;
  }

  void ban(const std::vector<Token>& tokens) {
    for (const Token token : tokens) s_.logit_bias.push_back({token, -kInfinity});
  }

  const GivenFields& given_;
  Settings& s_;
  Origin origin_ = Origin::unmarked;
};

}  // namespace

void read_front_end(const GivenFields& given, Settings& settings, Problems& problems) {
  FrontEnd front_end(given, settings);
  const auto with_field = [&](std::string_view name, const auto& read) {
    if (const Value* value = given.find(name)) problems.attempt(name, [&] { read(*value); });
  };
  problems.attempt("dialect", [&] { front_end.find_dialect(); });
  front_end.convert_units();
  front_end.read_min_length();
  problems.attempt("dynamic_temperature", [&] { front_end.read_dynamic_temperature(); });
  for (const char* name : {"banned_tokens", "custom_token_bans"})
    with_field(name, [&](const Value& value) { front_end.read_bans(value); });
  with_field("max_new_tokens", [&](const Value& value) {
    front_end.read_length_limit(value, "forced_eos_new_tokens");
  });
  with_field("max_length",
             [&](const Value& value) { front_end.read_length_limit(value, "forced_eos_length"); });
  problems.attempt("samplers", [&] { read_order(given, settings); });
}

}  // namespace tokendraw
