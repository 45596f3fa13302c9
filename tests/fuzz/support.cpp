#include <sys/socket.h>
#include <unistd.h>

#include "comm/communicator_table.h"
#include "fuzz/targets.h"

namespace hccl::fuzz {

void ignoring_errors(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error&) {
    // The right answer to garbage.
  }
}

std::vector<std::string_view> messages_in(std::string_view input) {
  std::vector<std::string_view> messages;
  while (input.size() > 1) {
    const size_t code = static_cast<uint8_t>(input.front());
    messages.push_back(input.substr(1, code < 240 ? code % 24 : (code - 239) * 16));
    input.remove_prefix(1 + messages.back().size());
  }
  return messages;
}

std::string expanded(std::string_view message, uint64_t id) {
  constexpr std::array<int64_t, 16> kValues{0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 8, -1, INT32_MAX, INT64_MAX};
  if (message.empty()) return "";
  if (message.front() % 8 == 0) return std::string(message.substr(1));
  std::string fields;
  for (const char byte : message.substr(1)) {
    const auto code = static_cast<uint8_t>(byte);
    const size_t width = code < 80 ? 1 : code < 176 ? 4 : 8;
    fields += code < 240 ? encode(kValues.at(code % kValues.size())).substr(0, width) : encode(id);
  }
  return fields;
}

Fd socket_with(std::string_view bytes) {
  std::array<int, 2> ends{};
  const Fd::Adoption adoption;
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  send(ends[1], bytes.data(), bytes.size(), 0);
  close(ends[1]);
  return adoption.adopt(ends[0]);
}

StoppedJob::StoppedJob() {
  require(hcclCommInitAll(comms_.data(), static_cast<int>(comms_.size()), nullptr) == hcclSuccess);
  hcclGroupStart();
  for (hcclComm_t comm : comms_) hcclBarrier(comm, nullptr);
  require(hcclGroupEnd() == hcclSuccess);
  for (hcclComm_t comm : comms_) comm::CommLock(comm)->session().control_thread().stop({});
  rank_zero_ = &comm::CommLock(comms_.front())->session();
}

StoppedJob::~StoppedJob() {
  for (hcclComm_t comm : comms_) hcclCommAbort(comm);
}

comm::Session& StoppedJob::pristine() {
  static const auto* const kJob = new StoppedJob;
  return kJob->rank_zero();
}

}  // namespace hccl::fuzz
