#include "dropin/front/body.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <map>

#include "dropin/front/fields.h"
#include "dropin/front/program.h"
#include "dropin/front/sampler.h"
#include "dropin/models.h"

namespace tokendraw::front {
namespace {

constexpr std::string_view kBudget = "thinking_budget";
// Every connection waits while one body is read.
constexpr int kMostFields = 1000;

// Returns null for a text that is not JSON. The depth is bounded because copies recurse.
json::value parse(std::string_view text, bool allows_infinity = false) {
  json::parse_options options;
  options.allow_infinity_and_nan = allows_infinity;
  options.max_depth = 256;
  options.numbers = json::number_precision::precise;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // a byte-order mark
  boost::system::error_code not_json;
  return json::parse(text, not_json, {}, options);
}

// Null without a file. It may ban a token with -Infinity, which the server refuses in a body.
const json::value& defaults() {
  // Never destroyed, since the relay's thread runs until the process ends.
  static const auto* const parsed = new json::value(parse(default_request(), true));
  return *parsed;
}

// Sorts the settings of one body into those that the server applies and those that we add.
class Split {
 public:
  Split(json::object& body, Endpoint endpoint, Ticket& ticket)
      : body_(&body), endpoint_(endpoint), ticket_(&ticket) {}

  // `reach` says which of these fields the server hands to its sampler.
  enum class Reach : std::uint8_t { all, anthropic, none };

  void read(json::object& fields, Reach reach) {
    std::vector<std::string> taken;
    for (auto& field : fields) {
      const std::string_view key = field.key();
      json::value& value = field.value();
      if (value.is_null()) continue;
      if (++n_fields_ > kMostFields) {
        ticket_->warn("the body has too many fields, so the last are left to llama-server");
        break;
      }
      // Later builds lay this object over the body, on the endpoints that they convert to chat.
      if (key == "extra_params" && value.is_object()) {
        read(value.get_object(), endpoint_ == Endpoint::completion ? Reach::none : Reach::all);
        continue;
      }
      const Role role = role_of(key, value);
      if (role == Role::unknown) ticket_->warn_of_unknown(std::string(key));
      if (role == Role::lacking) ticket_->warn("ignored: " + complaint_about(key, value));
      if (role == Role::container) read(value.get_object(), Reach::none);
      if (role == Role::setting && take(key, value, arrives(key, reach))) taken.emplace_back(key);
    }
    for (const std::string& key : taken) fields.erase(key);
  }

  // Returns whether the body needs the ticket, and if so puts its number there.
  bool finish(const std::shared_ptr<Ticket>& ticket) {
    drop_duplicates();
    if (defaults().is_object()) add_defaults(defaults().get_object());
    place_thinking_budget();
    // The server's chain omits the stages that llama.cpp would skip, but another dialect runs them.
    if (has("dialect")) {
      for (const auto& [name, value] : servers_) {
        if (name != "logit_bias" && name != kBudget && complaint_about(name, value).empty()) {
          ours_[name] = value;
        }
      }
    }
    if (ours_.empty()) return moved_budget_;

    for (const auto& field : ours_) {
      const std::string_view name = canonical_name(field.key());
      ticket->names.emplace(name);
      // The server makes the reports, and shows its fields in them. A second bias would add up.
      if (name != "logit_bias" && server_reads(name, field.value())) {
        body_->emplace(name, field.value());
      }
    }
    ticket->settings = json::serialize(ours_, {.allow_infinity_and_nan = true});
    lift_top_k();
    json::value& top_k = (*body_)["top_k"];
    if (top_k.is_number()) {
      ticket->top_k = static_cast<std::int32_t>(
          std::clamp<double>(top_k.to_number<double>(), 0, kMaxVocabulary));
    }
    top_k = Ticket::issue(ticket);
    return true;
  }

 private:
  static bool arrives(std::string_view key, Reach reach) {
    if (reach == Reach::anthropic) return key == "temperature" || key == "top_k" || key == "top_p";
    return reach == Reach::all;
  }

  // Returns whether the field must leave the body, because the server would refuse, misread or log
  // it.
  bool take(std::string_view key, const json::value& value, bool is_seen) {
    const bool is_chats_count = key == "top_logprobs" && endpoint_ == Endpoint::chat;
    if (is_seen && (server_reads(key, value) || is_chats_count)) {
      servers_[std::string(canonical_name(key))] = value;
      return false;
    }
    const bool is_servers = is_seen && server_has(key);
    // The server may still make something of a value that we cannot read, as it always has.
    if (const std::string complaint = is_servers ? complaint_about(key, value) : "";
        !complaint.empty()) {
      ticket_->warn("left to llama-server: " + complaint);
      servers_[std::string(canonical_name(key))] = value;
      return false;
    }
    ours_[key] = value;
    // With --verbose the server logs the body that it gets.
    return is_servers || is_secret(key);
  }

  [[nodiscard]] bool has(std::string_view name) const {
    return std::ranges::any_of(
        ours_, [&](const auto& field) { return canonical_name(field.key()) == name; });
  }

  // Front ends send one setting under several engines' names. The server's own name wins.
  void drop_duplicates() {
    for (auto* field = ours_.begin(); field != ours_.end();) {
      const auto theirs = servers_.find(canonical_name(field->key()));
      if (theirs == servers_.end()) {
        ++field;
        continue;
      }
      if (theirs->second != field->value()) {
        ticket_->warn("ignored: " + std::string(field->key()) + " differs from " + theirs->first);
      }
      field = ours_.erase(field);
    }
  }

  void add_defaults(const json::object& fields) {
    for (const auto& field : fields) {
      if (field.value().is_null()) continue;
      const std::string_view name = canonical_name(field.key());
      if (field.value().is_object() && role_of(field.key(), field.value()) == Role::container) {
        add_defaults(field.value().get_object());
      } else if (!has(name) && !servers_.contains(name)) {
        ours_[field.key()] = field.value();
      }
    }
  }

  // We apply a budget that has our end marker. Without one the server can, in a chat.
  void place_thinking_budget() {
    if (has("thinking_end_tokens") || has("thinking_end_tags")) {
      if (const auto budget = servers_.find(kBudget); budget != servers_.end()) {
        ours_[kBudget] = budget->second;
      }
      return;
    }
    const auto* budget = std::ranges::find_if(
        ours_, [](const auto& field) { return canonical_name(field.key()) == kBudget; });
    if (budget == ours_.end() || endpoint_ != Endpoint::chat || !budget->value().is_number())
      return;
    (*body_)["thinking_budget_tokens"] = budget->value();
    ours_.erase(budget);
    moved_budget_ = true;
  }

  // A top_k in `extra_params` would replace the ticket's number.
  void lift_top_k() {
    json::value* extra = body_->if_contains("extra_params");
    if (extra == nullptr || !extra->is_object() || !extra->get_object().contains("top_k")) return;
    const json::value top_k = extra->at("top_k");
    extra->get_object().erase("top_k");
    (*body_)["top_k"] = top_k;
  }

  json::object* body_;
  Endpoint endpoint_;
  Ticket* ticket_;
  std::map<std::string, json::value, std::less<>> servers_;  // by the manual's name
  json::object ours_;
  int n_fields_ = 0;
  bool moved_budget_ = false;
};

}  // namespace

bool can_read_defaults() { return defaults().is_object(); }

std::optional<Endpoint> endpoint_of(std::string_view target) {
  const std::string_view path = target.substr(0, target.find('?'));
  if (path.ends_with("/v1/messages")) return Endpoint::anthropic;
  if (path.ends_with("/chat/completions") || path.ends_with("/responses")) return Endpoint::chat;
  if (path.ends_with("/completion") || path.ends_with("/completions") ||
      path.ends_with("/infill")) {
    return Endpoint::completion;
  }
  return std::nullopt;
}

std::optional<std::string> rewrite_body(std::string_view body, Endpoint endpoint,
                                        const std::shared_ptr<Ticket>& ticket) {
  // A router has no model. The server that it hands the request to has a front of its own.
  if (dropin::largest_vocabulary() == 0) return std::nullopt;
  if (!redeems_tickets()) {
    ticket->warn("this build of llama-server takes only its own settings");
    return std::nullopt;
  }
  json::value parsed = parse(body);
  if (!parsed.is_object()) {
    ticket->warn("the body is not plain JSON, so only llama-server's own settings apply");
    return std::nullopt;
  }
  Split split(parsed.get_object(), endpoint, *ticket);
  split.read(parsed.get_object(),
             endpoint == Endpoint::anthropic ? Split::Reach::anthropic : Split::Reach::all);
  if (!split.finish(ticket)) return std::nullopt;
  return json::serialize(parsed);
}

}  // namespace tokendraw::front
