#include "arrays/buckets.h"

#include "arrays/arguments.h"
#include "arrays/group_scope.h"
#include "arrays/without_gil.h"

namespace hccl::python {

Buckets::Buckets(std::shared_ptr<SafeComm> safe_comm, std::optional<int64_t> bucket_bytes, std::string op)
    : safe_comm_(std::move(safe_comm)), op_(std::move(op)) {
  if (bucket_bytes && *bucket_bytes <= 0) {
    throw pybind11::value_error("bucket_bytes must be 1 or more, or None for the default");
  }
  const hcclRedOp_t reduction = operator_named(op_);
  const WithoutGil unlocked;
  safe_comm_->with_communicator([&](hcclComm_t comm) {
    check(hcclBucketsCreate(&buckets_, static_cast<size_t>(bucket_bytes.value_or(0)), reduction, comm, nullptr));
  });
}

// Revokes the communicator in the middle of a step. Otherwise the other ranks would wait for buckets that never start,
// and this one for theirs.
Buckets::~Buckets() {  // NOLINT(bugprone-exception-escape): only if the thread has no Python state
  const WithoutGil unlocked;
  try {
    if (!step_.empty()) safe_comm_->drop_buckets();
  } catch (const Failure& failure) {
    safe_comm_->abort_without_reporting(failure.what());
  }
  hcclBucketsDestroy(buckets_);
}

void Buckets::add(const pybind11::object& object) {
  GroupScope::refuse_if_open("buckets");
  const Array array = Array::borrow(object, Array::Use::kWrite, "array");
  if (operator_named(op_, array) != operator_named(op_)) {
    throw pybind11::value_error("buckets cannot take bool with op '" + op_ + "'; use or, and or xor");
  }
  const WithoutGil unlocked;
  safe_comm_->make_call([&](hcclComm_t /*comm*/) {
    step_.push_back(array);
    const hcclResult_t result = hcclBucketsAdd(buckets_, array.data, array.count(), array.element.type);
    if (result == hcclInvalidArgument) step_.pop_back();
    if (!step_.empty() && !split_ban_) split_ban_ = safe_comm_->forbid_splits();
    return result;
  });
}

void Buckets::flush() {
  GroupScope::refuse_if_open("buckets");
  std::vector<Array> ended;  // dropped with the GIL, after the CommGuard is released
  const WithoutGil unlocked;
  safe_comm_->with_communicator([&](hcclComm_t /*comm*/) {
    ended.swap(step_);
    split_ban_.reset();
    check(hcclBucketsFlush(buckets_));
  });
}

}  // namespace hccl::python
