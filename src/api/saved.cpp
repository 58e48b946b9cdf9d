// Saves and restores a sequence. Only what cannot be worked out again is stored, and in the
// manual's terms, so that the bytes outlive any change to the engine's tables.
#include <cmath>

#include "api/checks.h"
#include "api/saved_stream.h"
#include "backend/sequence_impl.h"
#include "request/breaker_words.h"
#include "request/document.h"
#include "request/registry.h"

namespace tokendraw {
namespace {

constexpr u64 kMagic = 0x7165737761726474;  // "tdrawseq"
// The second version adds what steering by text needs. Other sequences are saved in the first.
constexpr u32 kPlainVersion = 1;
constexpr u32 kTextVersion = 2;

void require(bool holds, const char* what) {
  if (!holds) throw Error(std::string(what) + " cannot be right");
}

void write_settings(ByteWriter& out, const Settings& settings) {
  for (const RegisteredSetting& setting : Registry::instance().settings) {
    if (!setting.is_set(settings)) continue;
    setting.visit(settings, [&](const auto& value) { out.write(setting.name, value); });
  }
  out.write(std::string_view(), settings.passed_over, settings.overruled);
}

Settings read_settings(ByteReader& in) {
  Settings settings;
  for (std::string name; in.read(name), !name.empty();) {
    const RegisteredSetting* setting = Registry::instance().find_setting(name);
    if (setting == nullptr) throw Error("this version of tokendraw has no setting " + shown(name));
    setting->visit(settings, [&](auto& value) { in.read(value); });
  }
  in.read(settings.passed_over, settings.overruled);
  return settings;
}

void write_phase(ByteWriter& out, const Request::Impl& request) {
  write_settings(out, request.settings);
  const Breakers breakers = request.breakers ? Breakers::of(*request.breakers) : Breakers();
  out.write(request.stop_tokens, breakers.tails, breakers.lists);
  out.write(static_cast<u32>(breakers.list_of_opener.size()));
  for (const auto& [opener, list] : breakers.list_of_opener) out.write(opener, list);
}

void write_request(ByteWriter& out, const Request::Impl& request, u32 version) {
  out.write(request.program.n_vocab);
  if (version == kTextVersion) {
    const TokenTexts texts(request.texts ? request.texts->data() : nullptr);
    const i32 n_texts = texts.exists() ? texts.n_tokens() : 0;
    out.write(n_texts);
    for (Token token = 0; token < n_texts; ++token) {
      std::string text;
      texts.each_byte(token, [&](i32 byte) { text.push_back(static_cast<char>(byte)); });
      out.write(text);
    }
    out.write(request.turn_ends, request.post_thinking.has_value());
    if (request.post_thinking) write_phase(out, request.post_thinking->impl());
  }
  write_phase(out, request);
}

Breakers read_breakers(ByteReader& in, i32 n_vocab) {
  Breakers breakers;
  in.read(breakers.tails);
  for (Breakers::TailList& list : in.next<std::vector<Breakers::TailList>>()) {
    for (const i32 tail : list)
      require(tail >= 0 && tail < std::ssize(breakers.tails), "a breaker");
    breakers.add_list(std::move(list));
  }
  for (auto count = in.next<u32>(); count > 0; --count) {
    const auto opener = within("breaker", in.next<Token>(), 0, n_vocab - 1);
    const auto list = in.next<i32>();
    require(list >= 0 && list < std::ssize(breakers.lists), "a breaker");
    breakers.list_of_opener[opener] = list;
  }
  return breakers;
}

Request read_phase(ByteReader& in, i32 n_vocab, const Vocabulary* texts,
                   std::optional<Request> later = {}) {
  Settings settings = read_settings(in);
  require((settings.get("post_thinking") != SettingValue(Overrides())) == later.has_value(),
          "post_thinking");
  auto stop_tokens = in.next<std::vector<Token>>();
  check_tokens("stop tokens", stop_tokens, n_vocab);
  const Breakers breakers = read_breakers(in, n_vocab);
  const auto words = [&](const Settings&) {
    return std::make_shared<const std::vector<i32>>(breakers.words());
  };
  return compile(std::move(settings), n_vocab, {std::move(stop_tokens), true, words, texts},
                 std::move(later));
}

Request read_request(ByteReader& in, u32 version) {
  const auto n_vocab = within("n_vocab", in.next<i32>(), 1, kMaxVocabulary);
  if (version == kPlainVersion) return read_phase(in, n_vocab, nullptr);
  auto texts = in.next<std::vector<std::string>>();
  auto turn_ends = in.next<std::vector<Token>>();
  std::optional<Vocabulary> vocabulary;
  if (!texts.empty()) vocabulary.emplace(std::move(texts), nullptr, std::move(turn_ends));
  const Vocabulary* known = vocabulary ? &*vocabulary : nullptr;
  std::optional<Request> later;
  if (in.next<bool>()) later = read_phase(in, n_vocab, known);
  return read_phase(in, n_vocab, known, std::move(later));
}

u64 hash_of_history(const SequenceState& state) {
  SoloTeam team;
  return hash_of(team, state.history.tokens, state.history.length, state.n_forgotten);
}

void read_history(ByteReader& in, Sequence& sequence) {
  SequenceState& state = sequence.impl().state;
  const auto tokens = in.next<std::vector<Token>>();
  state.n_forgotten = within("forgotten", in.next<i32>(), 0, INT32_MAX - 2 * kMaxHistory);
  require(std::ssize(tokens) <= state.capacity, "the capacity");
  sequence.accept(tokens);
  require(state.can_roll_back_to(state.history.length), "the history");
  state.history.prompt = within("prompt", in.next<i32>(), -state.n_forgotten, state.history.length);
  state.hash += in.next<u64>();
}

void read_feedback(ByteReader& in, SequenceState& state, const Request::Impl& request) {
  const auto check = [&](Feedback feedback) {
    const bool has_weight = request.first_feedback.weight > 0;
    require(std::isfinite(feedback.value) && std::isfinite(feedback.weight) &&
                (feedback.weight > 0) == has_weight,
            "the feedback");
  };
  in.read(state.feedback, state.drawn, state.if_accepted);
  check(state.feedback);
  if (state.drawn != kNoToken) {
    require(request.needs.learns, "the feedback");
    check(state.if_accepted);
  }
  for (i32 least = 0; const auto& undo : in.next<std::vector<SequenceState::Undo>>()) {
    require(request.needs.learns, "the feedback");
    least = within("feedback", undo.position, least, state.history.length - 1) + 1;
    check(undo.feedback);
    state.undo[state.n_undo++] = undo;
  }
}

void write_steering(ByteWriter& out, const SequenceState& state) {
  const Steering steering = state.steering != nullptr ? *state.steering : Steering();
  const Rewinds& rewinds = steering.rewinds;
  out.write(steering.thinking.turn_begin, rewinds.proposed,
            std::span(rewinds.bans, rewinds.n_bans));
}

// All else that a sequence knows of its text follows from the history.
void read_steering(ByteReader& in, SequenceState& state, u32 version, i32 n_vocab) {
  const i32 length = state.history.length;
  i32 turn_begin = 0;
  i32 proposed = Rewinds::kNone;
  std::vector<Rewinds::Ban> bans;
  if (version == kTextVersion) in.read(turn_begin, proposed, bans);
  if (state.steering == nullptr) return;
  require(state.n_forgotten == 0 && std::ssize(bans) <= Rewinds::kMostBans, "the history");
  Steering& steering = *state.steering;
  steering = {steering.tables, steering.can_rewind};
  steering.thinking.start_turn(within("turn", turn_begin, 0, state.history.prompt));
  steering.covered = turn_begin;
  for (i32 least = 0; const Rewinds::Ban& ban : bans) {
    least = within("rewind", ban.position, least, length);
    within("rewind", ban.settled, 0, ban.position);
    within("rewind", ban.token, 0, n_vocab - 1);
    within("rewind", ban.n_rewinds, 1, Rewinds::kMost);
    steering.rewinds.bans[steering.rewinds.n_bans++] = ban;
  }
  state.steer();
  if (proposed != Rewinds::kNone) within("rewind", proposed, steering.rewinds.settled, length - 1);
  steering.rewinds.proposed = proposed;
}

Sequence read_sequence(std::span<const std::byte> bytes) {
  ByteReader in(bytes);
  if (bytes.size() < sizeof kMagic || in.next<u64>() != kMagic) {
    throw Error("these bytes are not one");
  }
  const auto version = in.next<u32>();
  if (version != kPlainVersion && version != kTextVersion) {
    throw Error("its format is version " + std::to_string(version) +
                ", and this tokendraw reads versions up to " + std::to_string(kTextVersion));
  }
  const auto expected = in.next<u64>();
  if (fnv1a(bytes.subspan(sizeof kMagic + sizeof version + sizeof expected)) != expected) {
    throw Error("the checksum is wrong, so the bytes were changed or cut short");
  }
  const Request request = read_request(in, version);
  SequenceOptions options;
  const auto capacity_was_given = in.next<bool>();
  in.read(options.capacity.emplace(), options.seed, options.stream);
  if (version == kTextVersion) in.read(options.can_rewind);
  Sequence sequence(request, options);
  // A sequence that had no seed does not take its request's.
  sequence.impl().has_seed = options.seed.has_value();
  sequence.impl().capacity_was_given = capacity_was_given;
  read_history(in, sequence);
  read_feedback(in, sequence.impl().state, request.impl());
  read_steering(in, sequence.impl().state, version, request.n_vocab());
  require(in.is_done(), "its length");
  return sequence;
}

}  // namespace

std::vector<std::byte> Sequence::save() const {
  const SequenceState& state = impl_->state;
  ByteWriter body;
  const u32 version = state.steering != nullptr || can_rewind() ? kTextVersion : kPlainVersion;
  write_request(body, request().impl(), version);
  body.write(impl_->capacity_was_given, state.capacity,
             impl_->has_seed ? std::optional(state.seed) : std::nullopt, state.stream);
  if (version == kTextVersion) body.write(can_rewind());
  body.write(history(), state.n_forgotten, state.history.prompt,
             state.hash - hash_of_history(state));
  body.write(state.feedback, state.drawn, state.drawn == kNoToken ? Feedback() : state.if_accepted,
             std::span(state.undo, state.n_undo));
  if (version == kTextVersion) write_steering(body, state);
  ByteWriter whole;
  whole.write(kMagic, version, fnv1a(body.bytes));
  whole.bytes.insert(whole.bytes.end(), body.bytes.begin(), body.bytes.end());
  return whole.bytes;
}

Sequence Sequence::restore(std::span<const std::byte> bytes) {
  try {
    return read_sequence(bytes);
  } catch (const Error& error) {
    throw Error(std::string("saved sequence: ") + error.what());
  }
}

}  // namespace tokendraw
