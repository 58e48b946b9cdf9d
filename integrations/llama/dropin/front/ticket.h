// How a request's settings get past llama-server, which drops the fields that it does not know.
//
// They stay in this process, in a ticket. The body carries only the ticket's number, as its
// `top_k`: every endpoint hands that field on, and no response shows it before the real value is
// put back.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace tokendraw::front {

class Ticket {
 public:
  // The relay's thread fills these before it issues the ticket, and they never change afterwards.
  std::string settings;                      // JSON, laid over the chain that the server builds
  std::set<std::string, std::less<>> names;  // the manual's names of those settings
  std::optional<std::int32_t> top_k;         // unset: the server's default

  std::atomic<std::uint32_t> n_samplers = 0;  // made so far; a request with `n` needs several

  // Returns a random number, far above any vocabulary's size, that is valid while the ticket lives.
  static std::int32_t issue(const std::shared_ptr<Ticket>& ticket);
  // Null for an ordinary top_k.
  static std::shared_ptr<Ticket> find(std::int32_t number);

  // Any thread may add a warning about the request.
  void warn(std::string message);
  // The same for an unknown field. Its nearest name is looked up only if it is reported.
  void warn_of_unknown(std::string field);
  // Returns the warnings as one line of printable ASCII, and logs those that are new to the log.
  // Only the relay's thread may call it.
  std::string report();

 private:
  std::mutex mutex_;
  std::set<std::string> warnings_;
  std::vector<std::string> unknown_;
};

}  // namespace tokendraw::front
