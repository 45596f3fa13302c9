#include "torch_backend/work_list.h"

#include <algorithm>
#include <tuple>

namespace hccl::python {

// PyTorch never ends a block that raises, so what has succeeded is not kept.
void WorkList::add(c10::intrusive_ptr<c10d::Work> part) {
  while (!parts_.empty() && parts_.front()->isCompleted() && parts_.front()->isSuccess()) parts_.pop_front();
  parts_.push_back(std::move(part));
}

bool WorkList::isCompleted() {
  return std::ranges::all_of(parts_, [](const auto& part) { return part->isCompleted(); });
}

std::exception_ptr WorkList::exception() const {
  for (const auto& part : parts_) {
    if (std::exception_ptr failure = part->exception()) return failure;
  }
  return nullptr;
}

void WorkList::synchronize() {
  for (const auto& part : parts_) part->synchronize();
}

// Transfers with other peers outlast a failed one, and the caller must not get their tensors back before they end.
bool WorkList::wait(std::chrono::milliseconds timeout) {
  for (const auto& part : parts_) {
    try {
      part->wait(timeout);
    } catch (const c10::DistBackendError& error) {
      if (!part->exception()) throw;  // only this wait has timed out
      std::ignore = error.what();     // marks it as reported, since the first failure stands for all
    }
  }
  if (const std::exception_ptr failure = exception()) std::rethrow_exception(failure);
  return true;
}

c10::intrusive_ptr<c10::ivalue::Future> WorkList::getFuture() {
  c10::List<c10::intrusive_ptr<c10::ivalue::Future>> futures(c10::FutureType::create(c10::ListType::ofTensors()));
  for (const auto& part : parts_) futures.push_back(part->getFuture());
  const auto drop_results = [](c10::ivalue::Future& all) {
    all.value();  // throws the first failure
    return c10::IValue(std::vector<at::Tensor>());
  };
  return c10::collectAll(futures)->then(drop_results, c10::ListType::ofTensors());
}

}  // namespace hccl::python
