// One field's JSON value, read as any type that a setting can have.
#pragma once

#include <span>

#include "request/document.h"
#include "request/limited_tokenizer.h"
#include "tokendraw/settings.h"

namespace tokendraw {

// Every call throws Error, naming the field, where the value has another form.
class Value {
 public:
  Value(std::string_view field, const Json& json, LimitedTokenizer* tokenizer)
      : field_(field), json_(&json), tokenizer_(tokenizer) {}

  [[nodiscard]] std::string_view field() const { return field_; }
  [[nodiscard]] const Json& json() const { return *json_; }
  [[nodiscard]] bool is_empty() const;
  // The elements of an array.
  [[nodiscard]] std::vector<Value> items() const;
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text) const;
  [[noreturn]] void refuse(std::string_view expected) const;

  void read(bool& out) const;
  void read(double& out) const;
  void read(float& out) const;
  void read(std::int32_t& out) const;  // saturates, since a huge count means "all"
  void read(std::optional<std::uint64_t>& seed) const;
  // An integer or a text. No message shows it.
  [[nodiscard]] std::uint64_t secret_key() const;
  void read(Dialect& out) const;
  void read(DryRule& out) const;
  // Each is an object, or a string that holds one as JSON.
  void read(LoopDetection& out) const;
  void read(Overrides& out) const;

  // These append. Tokens are an id, a text, or an array of those.
  void read(std::vector<Token>& out) const;
  void read(std::vector<std::vector<Token>>& out) const;
  void read(std::vector<LogitBias>& out) const;
  void read(std::vector<Stage>& out) const;
  void read(std::vector<SequenceBias>& out) const;
  void read(std::vector<ForcedToken>& out) const;
  // A text, or an array of them. Empty ones are left out, and so are repeats in a short list.
  void read(std::vector<std::string>& out) const;

  // Calls use(the array that the text holds as JSON). Front ends may leave its brackets out.
  void with_list_in(std::string_view text, const std::function<void(const Value&)>& use) const;

  template <class T>
  [[nodiscard]] T list_in(std::string_view text) const {
    T out{};
    with_list_in(text, [&](const Value& list) { list.read(out); });
    return out;
  }

  // Calls use(item) for an array, or for one that a string holds.
  void each_item(const std::function<void(const Value&)>& use) const;

  template <class T>
  void read(std::optional<T>& out) const {
    read(out.emplace());
  }

  template <class T>
  [[nodiscard]] T as() const {
    T out{};
    read(out);
    return out;
  }

 private:
  [[nodiscard]] Value part(const Json& json) const { return {field_, json, tokenizer_}; }
  [[nodiscard]] Json unquoted() const;
  template <class Enum>
  Enum one_of(std::span<const Enum> choices) const;
  void with_object(const std::function<void(const Json&)>& use) const;
  [[nodiscard]] double whole_number() const;
  [[nodiscard]] std::vector<Token> sillytavern_tokens() const;
  void read_bias(const Json& tokens, const Json& bias, std::vector<LogitBias>& out) const;

  std::string_view field_;
  const Json* json_;
  LimitedTokenizer* tokenizer_;
};

}  // namespace tokendraw
