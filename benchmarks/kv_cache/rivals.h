#pragma once

// The plainest ways to move a cache from the prefiller to the decoder.

#include <netdb.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "benchmarks/kv_cache/cache.h"

namespace bench {

constexpr int kDecoder = 0;
constexpr int kPrefiller = 1;

template <class Plain>
Plain from_rank(const Job& job, int root, Plain value) {
  check(hcclBcast(&value, sizeof value, hcclUint8, root, job.comm, nullptr));
  return value;
}

inline long checked(long result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

// One process_vm_readv for each block.
class BlockReader {
 public:
  BlockReader(const Job& job, const Cache& cache)
      : cache_(cache),
        process_(from_rank(job, kPrefiller, getpid())),
        theirs_(from_rank(job, kPrefiller, cache.data())) {}

  // On the decoder. False if the kernel does not allow it.
  bool read() const {
    for (size_t buffer = 0; buffer < cache_.buffers(); ++buffer) {
      for (size_t index = 0; index < to_.size(); ++index) {
        const iovec here{cache_.data() + cache_.offset_of(buffer, to_[index]), cache_.block_bytes()};
        const iovec there{theirs_ + cache_.offset_of(buffer, from_[index]), cache_.block_bytes()};
        if (process_vm_readv(process_, &here, 1, &there, 1, 0) < 0) return false;
      }
    }
    return true;
  }

 private:
  const Cache& cache_;
  pid_t process_;
  std::byte* theirs_;
  std::vector<int> from_ = cache_.blocks_of(kPrefiller);
  std::vector<int> to_ = cache_.blocks_of(kDecoder);
};

// One blocking TCP connection, which carries the whole cache as it lies.
class PlainStream {
 public:
  // `address` is that of the decoder's endpoint.
  PlainStream(const Job& job, std::string address) : is_sender_(job.rank == kPrefiller) {
    address.erase(address.rfind(':', address.find(',')));
    std::erase_if(address, [](char one) { return one == '[' || one == ']'; });
    struct Place {
      sockaddr_storage address;
      socklen_t length;
    } place{};
    auto* const raw = reinterpret_cast<sockaddr*>(&place.address);
    int listener = -1;
    if (!is_sender_) {
      addrinfo* found = nullptr;
      if (getaddrinfo(address.c_str(), "0", nullptr, &found) != 0) throw std::runtime_error("cannot find " + address);
      std::memcpy(raw, found->ai_addr, place.length = found->ai_addrlen);
      freeaddrinfo(found);
      listener = open_socket(raw);
      checked(bind(listener, raw, place.length), "bind");
      checked(listen(listener, 1), "listen");
      checked(getsockname(listener, raw, &place.length), "getsockname");
    }
    place = from_rank(job, kDecoder, place);
    if (is_sender_) checked(connect(socket_ = open_socket(raw), raw, place.length), "connect");
    check(hcclBarrier(job.comm, nullptr));  // so that accept() cannot wait for a rank that has failed
    if (is_sender_) return;
    socket_ = static_cast<int>(checked(accept(listener, nullptr, nullptr), "accept"));
    close(listener);
  }
  ~PlainStream() { close(socket_); }
  PlainStream(const PlainStream&) = delete;
  PlainStream& operator=(const PlainStream&) = delete;

  void move(const Cache& cache) const {
    for (std::span rest(cache.data(), cache.bytes()); !rest.empty();) {
      const long bytes = checked(is_sender_ ? send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL)
                                            : recv(socket_, rest.data(), rest.size(), 0),
                                 "use the plain socket");
      if (bytes == 0) throw std::runtime_error("the other rank has gone");
      rest = rest.subspan(static_cast<size_t>(bytes));
    }
  }

 private:
  static int open_socket(const sockaddr* address) {
    return static_cast<int>(checked(socket(address->sa_family, SOCK_STREAM, 0), "socket"));
  }

  bool is_sender_;
  int socket_ = -1;
};

}  // namespace bench
