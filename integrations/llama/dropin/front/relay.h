// Carries HTTP between a client and the server, on one thread for all connections.
#pragma once

#include <boost/scope/unique_fd.hpp>
#include <memory>

namespace tokendraw::front {

using Descriptor = boost::scope::unique_fd;

// Takes over two connected sockets. Requests that generate get their bodies rewritten, and their
// responses may get a warning header. All other bytes pass as they are. `held` is released once the
// server has closed its end.
void relay(Descriptor client, Descriptor server, std::shared_ptr<const void> held);

}  // namespace tokendraw::front
