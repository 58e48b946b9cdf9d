#include "dropin/front/relay.h"

#include <pthread.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/beast/http/write.hpp>
#include <csignal>
#include <deque>
#include <sstream>
#include <thread>

#include "dropin/front/body.h"
#include "dropin/front/pipe.h"

namespace tokendraw::front {
namespace {

// The most of one body that is held in memory. It is also the limit of llama-server's HTTP library.
constexpr std::size_t kLargestBody = 100 << 20;

// A request that is waiting for the end of its response.
struct Exchange {
  bool is_head = false;
  bool is_answered = false;
  std::shared_ptr<Ticket> ticket;
};

struct Connection {
  Socket client;
  Socket server;
  std::shared_ptr<const void> held;
  Pipe requests{client, server};
  Pipe responses{server, client};
  std::deque<std::shared_ptr<Exchange>> exchanges;  // oldest first, as responses come
};

void send_chunk(Pipe& pipe, std::string_view bytes) {
  if (bytes.empty()) return;
  pipe.send((std::ostringstream() << std::hex << bytes.size() << "\r\n").str());
  pipe.send(bytes);
  pipe.send("\r\n");
}

// The header goes first, with chunked framing since the new length is not yet known. So the server
// checks the key at once, and the body of a request that it turns down is not gathered.
asio::awaitable<bool> rewrite_request(Pipe& pipe, Parser<true>& parser, Endpoint endpoint,
                                      Exchange& exchange) {
  auto& request = parser.get();
  const bool keeps_alive = request.keep_alive();
  request.version(11);
  request.keep_alive(keeps_alive);
  request.chunked(true);
  pipe.send((std::ostringstream() << request.base()).str());

  bool is_whole = true;
  exchange.ticket = std::make_shared<Ticket>();
  while (!parser.is_done()) {
    const bool is_open = co_await pipe.read_some_body(parser);
    if (!is_open) co_return false;
    is_whole = is_whole && !exchange.is_answered && request.body().size() <= kLargestBody;
    if (is_whole) continue;
    send_chunk(pipe, text_of(request.body()));
    request.body().clear();
  }
  const std::string_view body = text_of(request.body());
  const std::optional<std::string> rewritten = rewrite_body(body, endpoint, exchange.ticket);
  send_chunk(pipe, rewritten ? *rewritten : body);
  pipe.send("0\r\n\r\n");
  co_return true;
}

asio::awaitable<void> relay_requests(Connection& connection) {
  Pipe& pipe = connection.requests;
  for (bool is_open = true; is_open;) {
    Parser<true> parser;
    std::string header;
    is_open = co_await pipe.read_header(parser, header);
    if (!is_open) break;
    const auto exchange = connection.exchanges.emplace_back(std::make_shared<Exchange>());
    exchange->is_head = parser.get().method() == http::verb::head;
    const std::optional<Endpoint> endpoint = endpoint_of(parser.get().target());
    if (endpoint && parser.get().method() == http::verb::post && !parser.is_done()) {
      is_open = co_await rewrite_request(pipe, parser, *endpoint, *exchange);
      // The rest of a broken body would not fit the framing that the server was promised.
      if (!is_open) co_return;
    } else {
      pipe.send(header);
      is_open = co_await pipe.pass_body(parser);
    }
  }
  co_await pipe.pass_rest();
}

asio::awaitable<void> relay_responses(Connection& connection) {
  Pipe& pipe = connection.responses;
  for (bool is_open = true; is_open;) {
    Parser<false> parser;
    std::string header;
    is_open = co_await pipe.read_header(parser, header);
    if (!is_open) break;
    const http::status_class kind = http::to_status_class(parser.get().result_int());
    if (kind == http::status_class::informational || connection.exchanges.empty()) {
      pipe.send(header);
      if (parser.get().result() == http::status::continue_) continue;
      break;
    }
    Exchange& exchange = *connection.exchanges.front();
    exchange.is_answered = true;
    if (exchange.ticket && kind == http::status_class::successful) {
      const std::string warnings = exchange.ticket->report();
      const std::size_t blank_line = header.size() - 2;
      if (!warnings.empty()) header.insert(blank_line, "Tokendraw-Warning: " + warnings + "\r\n");
    }
    pipe.send(header);
    if (!exchange.is_head) is_open = co_await pipe.pass_body(parser);
    if (is_open) connection.exchanges.pop_front();
  }
  co_await pipe.pass_rest();
}

// Never destroyed, since its thread runs until the process ends.
asio::io_context& event_loop() {
  static asio::io_context& loop = *[] {
    auto made = std::make_unique<asio::io_context>(1);
    // A thread inherits the signal mask, and the server's signals must go to its own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread([work = asio::make_work_guard(*made), context = made.get()] {
      context->run();
    }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return made.release();
  }();
  return loop;
}

}  // namespace

void relay(Descriptor client, Descriptor server, std::shared_ptr<const void> held) {
  asio::io_context& loop = event_loop();
  const auto adopt = [&](Descriptor& descriptor) {
    // Asio needs the protocol only to open sockets and to read addresses.
    Socket socket(loop, Socket::protocol_type(AF_UNSPEC, 0), descriptor.get());
    descriptor.release();
    return socket;
  };
  const std::shared_ptr<Connection> connection(
      new Connection{adopt(client), adopt(server), std::move(held)});
  // The server sees the end of its input as a client that has gone, and cancels the request.
  asio::co_spawn(loop, relay_requests(*connection),
                 [connection](const std::exception_ptr&) { connection->requests.finish(); });
  // Only the server ends a connection, so a ticket lasts as long as the server may redeem it.
  asio::co_spawn(loop, relay_responses(*connection), [connection](const std::exception_ptr&) {
    boost::system::error_code already_closed;
    std::ignore = connection->client.close(already_closed);
    std::ignore = connection->server.close(already_closed);
  });
}

}  // namespace tokendraw::front
