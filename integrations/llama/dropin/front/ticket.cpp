#include "dropin/front/ticket.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <random>

#include "dropin/front/fields.h"

namespace tokendraw::front {
namespace {

constexpr std::int32_t kFirstNumber = 1 << 30;
constexpr std::int32_t kLastNumber = INT32_MAX - 1;  // clients send INT32_MAX for "all"

// A client chooses the names, so the header and the log both need bounds.
constexpr std::size_t kMostReported = 8;
constexpr std::size_t kLongestWarning = 300;
constexpr std::size_t kMostLogged = 1000;

struct Registry {
  std::mutex mutex;
  std::map<std::int32_t, std::weak_ptr<Ticket>> issued;
  std::random_device random;
  std::set<std::string> logged;
};

// Never destroyed, since the relay's thread runs until the process ends.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::string printable(std::string text) {
  text.resize(std::min(text.size(), kLongestWarning));
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

void log_once(const std::string& warning) {
  std::set<std::string>& logged = registry().logged;
  if (logged.size() < kMostLogged && logged.insert(warning).second) {
    std::fprintf(stderr, "tokendraw: %s\n", warning.c_str());
  }
}

}  // namespace

std::int32_t Ticket::issue(const std::shared_ptr<Ticket>& ticket) {
  const std::scoped_lock lock(registry().mutex);
  auto& issued = registry().issued;
  std::erase_if(issued, [](const auto& entry) { return entry.second.expired(); });
  for (;;) {
    const std::int32_t number =
        std::uniform_int_distribution(kFirstNumber, kLastNumber)(registry().random);
    if (issued.emplace(number, ticket).second) return number;
  }
}

std::shared_ptr<Ticket> Ticket::find(std::int32_t number) {
  const std::scoped_lock lock(registry().mutex);
  const auto entry = registry().issued.find(number);
  return entry != registry().issued.end() ? entry->second.lock() : nullptr;
}

void Ticket::warn(std::string message) {
  const std::scoped_lock lock(mutex_);
  warnings_.insert(std::move(message));
}

void Ticket::warn_of_unknown(std::string field) {
  const std::scoped_lock lock(mutex_);
  unknown_.push_back(std::move(field));
}

std::string Ticket::report() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> all(warnings_.begin(), warnings_.end());
  std::string others;
  for (const std::string& field : unknown_) {
    if (all.size() < kMostReported) {
      all.push_back("ignored: " + complaint_about(field.substr(0, kLongestWarning), 0));
    } else if (others.size() < kLongestWarning) {
      others += " " + field;
    }
  }
  all.resize(std::min(all.size(), kMostReported));
  if (!others.empty()) all.push_back("also ignored:" + others);
  std::string line;
  for (const std::string& warning : all) {
    log_once(printable(warning));
    line += (line.empty() ? "" : " | ") + printable(warning);
  }
  return line;
}

}  // namespace tokendraw::front
