#pragma once

#include "base/mutex.h"
#include "comm/session.h"

namespace hccl::comm {

// The object behind a hcclProf_t. It keeps no communicator alive.
class Profiler {
 public:
  Profiler(const std::shared_ptr<Session>& session, std::string_view path)
      : session_(session), file_(profile::TraceFile::open(path, session->job_place().rank)) {}

  void start();
  // These two throw if the file could not be written.
  void stop();
  void close();

 private:
  Mutex mutex_;
  std::weak_ptr<Session> session_;
  std::shared_ptr<profile::TraceFile> file_;
  bool is_running_ GUARDED_BY(mutex_) = false;
};

}  // namespace hccl::comm
