#pragma once

#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/mutex.h"

namespace hccl {

// An owned descriptor. A forked child closes all of them, so that peers still see the parent die.
class Fd {
 public:
  // Holds off fork() from the system call that makes a descriptor until that descriptor has an owner.
  class Adoption {
   public:
    Adoption();
    Fd adopt(int descriptor) const;

   private:
    LockGuard no_fork_;
  };

  // Runs `make`, a system call that does not block, and owns its result.
  template <class Make>
  static Fd open(std::string_view action, Make make) {
    const Adoption adoption;
    return adoption.adopt(static_cast<int>(check_system(make(), action)));
  }

  Fd() = default;
  Fd(Fd&& other) noexcept : value_(std::exchange(other.value_, -1)), generation_(other.generation_) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(value_, other.value_);
    std::swap(generation_, other.generation_);
    return *this;
  }
  ~Fd();

  int get() const noexcept { return value_; }
  explicit operator bool() const noexcept { return value_ >= 0; }

 private:
  int value_ = -1;
  unsigned generation_ = 0;
};

}  // namespace hccl
