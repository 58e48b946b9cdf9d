// One direction of a relayed connection.
#pragma once

#include <algorithm>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace tokendraw::front {

namespace asio = boost::asio;
namespace http = boost::beast::http;

using Socket = asio::generic::stream_protocol::socket;

// Its body grows as bytes arrive, and not by the length that a header claims.
template <bool kIsRequest>
using Parser = http::parser<kIsRequest, http::basic_dynamic_body<boost::beast::flat_buffer>>;

inline std::string_view text_of(const boost::beast::flat_buffer& buffer) {
  return {static_cast<const char*>(buffer.data().data()), buffer.size()};
}

// Output is gathered, and written whenever the pipe is about to wait for input. A call that returns
// false has met the end of the input, or bytes that are not HTTP.
class Pipe {
 public:
  Pipe(Socket& from, Socket& to) : from_(&from), to_(&to) {}

  void send(std::string_view bytes) { output_ += bytes; }

  // Leaves the header for the caller to send, and its bytes in `raw`. Sends them if it fails.
  template <bool kIsRequest>
  asio::awaitable<bool> read_header(Parser<kIsRequest>& parser, std::string& raw) {
    parser.header_limit(kHeaderLimit);
    parser.body_limit(boost::none);
    bool is_open = true;
    if (input_.size() == 0) is_open = co_await fill();
    // A header starts with a capital. TLS and WebSocket frames do not, and must not be held back.
    is_open = is_open && text_of(input_)[0] >= 'A' && text_of(input_)[0] <= 'Z';
    while (is_open && !parser.is_header_done()) is_open = co_await advance(parser, &raw);
    if (!is_open) send(raw);
    co_return is_open;
  }

  // Adds some more of the body to the parser's message, and sends none of it.
  asio::awaitable<bool> read_some_body(Parser<true>& parser) {
    std::string raw;
    co_return co_await advance(parser, &raw);
  }

  // Sends the body on as it arrives, framing included.
  template <bool kIsRequest>
  asio::awaitable<bool> pass_body(Parser<kIsRequest>& parser) {
    bool is_open = true;
    while (is_open && !parser.is_done()) {
      is_open = co_await advance(parser, nullptr);
      parser.get().body().clear();
    }
    co_return is_open;
  }

  // Sends on all that is still to come, without reading it as HTTP.
  asio::awaitable<void> pass_rest() {
    bool is_open = true;
    while (is_open) {
      send_input(input_.size());
      consume(input_.size());
      is_open = co_await fill();
    }
  }

  // Tells the receiver that nothing more will come.
  void finish() {
    boost::system::error_code already_closed;
    std::ignore = to_->shutdown(Socket::shutdown_send, already_closed);
  }

 private:
  static constexpr std::uint32_t kHeaderLimit = 64 << 10;
  static constexpr std::size_t kReadSize = 64 << 10;

  // Gives the parser input until it makes progress. What it takes goes to `raw`, or else is sent.
  template <bool kIsRequest>
  asio::awaitable<bool> advance(Parser<kIsRequest>& parser, std::string* raw) {
    for (;;) {
      boost::system::error_code error = http::error::need_more;
      const std::size_t taken = input_.size() > 0 ? parser.put(input_.data(), error) : 0;
      const bool needs_more = error == http::error::need_more;
      if (raw != nullptr) {
        *raw += text_of(input_).substr(0, taken);
      } else {
        // The parser takes a chunk's last line break only with the next chunk, but some clients
        // show no event until they have that line break.
        send_input(needs_more ? input_.size() : taken);
      }
      consume(taken);
      if (!needs_more) co_return !error;
      const bool is_open = co_await fill();
      if (!is_open) co_return false;
    }
  }

  void send_input(std::size_t end) {
    if (end > sent_) send(text_of(input_).substr(sent_, end - sent_));
    sent_ = std::max(sent_, end);
  }

  void consume(std::size_t size) {
    input_.consume(size);
    sent_ -= std::min(sent_, size);
  }

  // Output for a receiver that has gone is dropped. The opposite pipe reports that it has gone.
  asio::awaitable<bool> fill() {
    boost::system::error_code error;
    const auto token = asio::redirect_error(asio::use_awaitable, error);
    if (!output_.empty()) {
      const std::string output = std::exchange(output_, {});
      co_await asio::async_write(*to_, asio::buffer(output), token);
    }
    // Asio reports the end of the input once. Another read would wait for ever.
    if (has_ended_) co_return false;
    const std::size_t size = co_await from_->async_read_some(input_.prepare(kReadSize), token);
    input_.commit(size);
    has_ended_ = error.failed();
    co_return !has_ended_;
  }

  Socket* from_;
  Socket* to_;
  boost::beast::flat_buffer input_;
  std::size_t sent_ = 0;  // bytes at the start of the input that were sent before they were parsed
  std::string output_;
  bool has_ended_ = false;
};

}  // namespace tokendraw::front
