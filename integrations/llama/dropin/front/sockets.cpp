// Stand-ins for the socket calls of llama-server. It binds and listens by itself, so the front adds
// no address that anyone could connect to. For each connection that it accepts, it is handed one
// end of a socket pair, and the front relays between the other end and the client.
#include <dlfcn.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>

#include "dropin/front/program.h"
#include "dropin/front/relay.h"
#include "dropin/libllama.h"

namespace tokendraw::front {
namespace {

// The server's write timeout now guards only the socket pair. This one drops a client that has
// stopped reading.
constexpr int kStalledMilliseconds = 3600 * 1000;

using AddressCall = int(int, sockaddr*, socklen_t*);

template <class Function>
Function* libc(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// The server must still see the addresses of the real connection. Its guard against DNS rebinding,
// for one, applies only to connections that reached a loopback address.
class Addresses {
 public:
  struct Address {
    sockaddr_storage bytes{};
    socklen_t size = sizeof bytes;
  };
  struct Ends {
    Address local;
    Address peer;
  };

  // Never destroyed, since the relay's thread runs until the process ends.
  static Addresses& instance() {
    static auto* const addresses = new Addresses;
    return *addresses;
  }

  // `socket` has the addresses of `client` for as long as the result is held.
  std::shared_ptr<const Ends> lend(int client, int socket) {
    const auto ends = std::make_shared<Ends>();
    getsockname(client, reinterpret_cast<sockaddr*>(&ends->local.bytes), &ends->local.size);
    getpeername(client, reinterpret_cast<sockaddr*>(&ends->peer.bytes), &ends->peer.size);
    const std::scoped_lock lock(mutex_);
    std::erase_if(lent_, [](const auto& entry) { return entry.second.expired(); });
    lent_[identity_of(socket)] = ends;
    return ends;
  }

  // Returns false for a socket that was lent no address.
  bool read(int socket, Address Ends::* end, sockaddr* address, socklen_t* size) {
    const std::scoped_lock lock(mutex_);
    const auto entry = lent_.find(identity_of(socket));
    const auto ends = entry != lent_.end() ? entry->second.lock() : nullptr;
    if (ends == nullptr) return false;
    const Address& found = (*ends).*end;
    std::memcpy(address, &found.bytes, std::min(*size, found.size));
    *size = found.size;
    return true;
  }

 private:
  // A descriptor's number is reused as soon as the server closes it, but its inode is not.
  static ino_t identity_of(int socket) {
    struct stat status{};
    fstat(socket, &status);
    return status.st_ino;
  }

  std::mutex mutex_;
  std::map<ino_t, std::weak_ptr<const Ends>> lent_;
};

// Returns the socket that the server is to use, or -1 with errno set.
int put_front_before(Descriptor client, int flags) {
  int pair[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0, pair) != 0) return -1;
  Descriptor servers_end(pair[0]);
  Descriptor our_end(pair[1]);
  // Neither option applies to a client on a Unix socket, which refuses them.
  const int on = 1;
  setsockopt(client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(client.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &kStalledMilliseconds, sizeof(int));
  try {
    auto addresses = Addresses::instance().lend(client.get(), servers_end.get());
    relay(std::move(client), std::move(our_end), std::move(addresses));
  } catch (const std::exception&) {
    // The server waits and tries again after this error, and stops listening after most others.
    errno = EMFILE;
    return -1;
  }
  servers_end.release();
  return pair[0];
}

}  // namespace

TOKENDRAW_STAND_IN int accept_with_flags(int, sockaddr*, socklen_t*, int) asm("accept4");
TOKENDRAW_STAND_IN AddressCall accept_plainly asm("accept");
TOKENDRAW_STAND_IN AddressCall local_address asm("getsockname");
TOKENDRAW_STAND_IN AddressCall peer_address asm("getpeername");

int accept_with_flags(int listener, sockaddr* address, socklen_t* size, int flags) {
  static const auto original = libc<decltype(accept_with_flags)>("accept4");
  if (!is_llama_server()) return original(listener, address, size, flags);
  const int client = original(listener, address, size, SOCK_CLOEXEC);
  return client < 0 ? client : put_front_before(Descriptor(client), flags);
}

int accept_plainly(int listener, sockaddr* address, socklen_t* size) {
  static const auto original = libc<AddressCall>("accept");
  return is_llama_server() ? accept_with_flags(listener, address, size, 0)
                           : original(listener, address, size);
}

int local_address(int socket, sockaddr* address, socklen_t* size) {
  static const auto original = libc<AddressCall>("getsockname");
  const bool is_lent = is_llama_server() &&
                       Addresses::instance().read(socket, &Addresses::Ends::local, address, size);
  return is_lent ? 0 : original(socket, address, size);
}

int peer_address(int socket, sockaddr* address, socklen_t* size) {
  static const auto original = libc<AddressCall>("getpeername");
  const bool is_lent = is_llama_server() &&
                       Addresses::instance().read(socket, &Addresses::Ends::peer, address, size);
  return is_lent ? 0 : original(socket, address, size);
}

}  // namespace tokendraw::front
