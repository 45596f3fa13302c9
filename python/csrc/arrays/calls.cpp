// A Communicator's collectives and transfers. Each copies its arrays into the function that issues it, and so keeps
// them.
#include "arrays/arguments.h"
#include "arrays/communicator.h"
#include "arrays/group_scope.h"
#include "arrays/without_gil.h"

namespace hccl::python {
namespace {

namespace py = pybind11;
using std::to_string;
using enum Array::Use;

// A blocking call with nothing ahead of it needs no batch, and allocates nothing here.
template <class Issue>
Handle run(const std::shared_ptr<SafeComm>& safe_comm, bool is_async, Issue issue) {
  if (!is_async && !GroupScope::is_open()) {
    if (const WithoutGil unlocked; safe_comm->is_idle()) {
      safe_comm->make_call([&](hcclComm_t comm) { return issue(comm, nullptr); });
      return {};
    }
  }
  return GroupScope::submit({safe_comm, Call::Kind::kCollective, std::move(issue)}, is_async);
}

// A rank that recovers fails all ranks' collectives, but only the transfers that wait for itself. So a receive from any
// rank watches the collectives' communicator, and revokes its own when that fails.
std::function<void()> watch_for_recovery(std::weak_ptr<SafeComm> collectives, std::weak_ptr<SafeComm> transfers) {
  return [collectives = std::move(collectives), transfers = std::move(transfers)] {
    const std::shared_ptr<SafeComm> watched = collectives.lock();
    if (!watched || !watched->has_failed()) return;
    if (const std::shared_ptr<SafeComm> own = transfers.lock()) own->revoke_without_reporting();
  };
}

// Pieces that follow each other in `whole`, in the library's units.
struct Pieces {
  Pieces(const std::optional<std::vector<size_t>>& lengths, const char* name, const Array& whole, int ranks) {
    const auto pieces = static_cast<size_t>(ranks);
    if (lengths && lengths->size() != pieces) {
      throw py::value_error("the counts need an entry for each of " + to_string(ranks) + " ranks");
    }
    if (!lengths && whole.length % pieces != 0) {
      throw py::value_error(name + (" has " + to_string(whole.length)) + " elements, which " + to_string(ranks) +
                            " ranks cannot share evenly");
    }
    size_t total = 0;
    for (const size_t length : lengths.value_or(std::vector(pieces, whole.length / pieces))) {
      if (length > whole.length) check_length(name, whole, length);
      offsets.push_back(total * whole.element.parts);
      counts.push_back(length * whole.element.parts);
      total += length;
    }
    check_length(name, whole, total);
  }

  std::vector<size_t> counts;
  std::vector<size_t> offsets;
};

}  // namespace

Handle Communicator::all_reduce(Object array, const std::string& op, Object out, bool is_async) {
  Operands operands = Operands::of_equal_length(array, out);
  const hcclRedOp_t reduction = operator_named(op, operands.input);
  return run(collectives_, is_async, [=, both = std::move(operands)](hcclComm_t comm, hcclStream_t stream) {
    const auto& [input, output] = both;
    return hcclAllReduce(input.data, output.data, input.count(), input.element.type, reduction, comm, stream);
  });
}

Handle Communicator::all_reduce_add(Object array, Object other, const std::string& op, double alpha, double beta,
                                    Object out, bool is_async) {
  const Operands both = Operands::of_equal_length(array, out);
  const Element::Kind kind = both.input.element.kind;
  if (kind != Element::Kind::kFloat && kind != Element::Kind::kComplex) {
    throw py::value_error("array must hold floating-point or complex numbers");
  }
  const Array addend = borrow_like(both.input, other, kRead, "other");
  check_length("other", addend, both.input.length);
  const hcclRedOp_t reduction = operator_named(op, both.input);
  return run(collectives_, is_async, [=](hcclComm_t comm, hcclStream_t stream) {
    const auto& [input, output] = both;
    return hcclAllReduceAdd(input.data, addend.data, output.data, input.count(), input.element.type, reduction, alpha,
                            beta, comm, stream);
  });
}

Handle Communicator::reduce(Object array, int root, const std::string& op, Object out, bool is_async) {
  const bool has_out = rank_ == root && !out.is_none();
  const Array input = Array::borrow(array, rank_ == root && !has_out ? kWrite : kRead, "array");
  const Array output = has_out ? borrow_output(out, input) : input;
  check_length("out", output, input.length);
  const hcclRedOp_t reduction = operator_named(op, input);
  return run(collectives_, is_async, [=](hcclComm_t comm, hcclStream_t stream) {
    return hcclReduce(input.data, output.data, input.count(), input.element.type, reduction, root, comm, stream);
  });
}

Handle Communicator::broadcast(Object array, int root, bool is_async) {
  const Array both = Array::borrow(array, rank_ == root ? kRead : kWrite, "array");
  return run(collectives_, is_async, [=](hcclComm_t comm, hcclStream_t stream) {
    return hcclBcast(both.data, both.count(), both.element.type, root, comm, stream);
  });
}

Handle Communicator::all_gather(Object array, Object out, Counts counts, bool is_async) {
  const Array input = Array::borrow(array, kRead, "array");
  const Array output = borrow_output(out, input);
  if (!counts) check_length("out", output, input.length * static_cast<size_t>(ranks_));
  const auto pieces = counts ? std::optional(Pieces(counts, "out", output, ranks_)) : std::nullopt;
  return run(collectives_, is_async, [=](hcclComm_t comm, hcclStream_t stream) {
    if (!pieces) return hcclAllGather(input.data, output.data, input.count(), input.element.type, comm, stream);
    return hcclAllGatherV(input.data, input.count(), output.data, pieces->counts.data(), pieces->offsets.data(),
                          input.element.type, comm, stream);
  });
}

Handle Communicator::reduce_scatter(Object array, Object out, const std::string& op, Counts counts, bool is_async) {
  const Array input = Array::borrow(array, kRead, "array");
  const Array output = borrow_output(out, input);
  if (!counts) check_length("array", input, output.length * static_cast<size_t>(ranks_));
  const auto pieces = counts ? std::optional(Pieces(counts, "array", input, ranks_)) : std::nullopt;
  const hcclRedOp_t reduction = operator_named(op, input);
  return run(collectives_, is_async, [=](hcclComm_t comm, hcclStream_t stream) {
    if (!pieces) {
      return hcclReduceScatter(input.data, output.data, output.count(), input.element.type, reduction, comm, stream);
    }
    return hcclReduceScatterV(input.data, pieces->counts.data(), pieces->offsets.data(), output.data, output.count(),
                              input.element.type, reduction, comm, stream);
  });
}

Handle Communicator::all_to_all(Object array, Object out, Counts send_counts, Counts receive_counts, bool is_async) {
  const Array input = Array::borrow(array, kRead, "array");
  const Array output = borrow_output(out, input);
  const bool is_even = !send_counts && !receive_counts;
  if (is_even) check_length("out", output, input.length);
  const Pieces from(send_counts, "array", input, ranks_);
  const Pieces to(receive_counts, "out", output, ranks_);
  return run(collectives_, is_async, [=](hcclComm_t comm, hcclStream_t stream) {
    if (is_even) return hcclAlltoAll(input.data, output.data, from.counts.front(), input.element.type, comm, stream);
    return hcclAlltoAllV(input.data, from.counts.data(), from.offsets.data(), output.data, to.counts.data(),
                         to.offsets.data(), input.element.type, comm, stream);
  });
}

Handle Communicator::gather(Object array, Object out, int root, bool is_async) {
  const Array input = Array::borrow(array, kRead, "array");
  const Array output = rank_ == root ? borrow_output(out, input) : Array();
  if (rank_ == root) check_length("out", output, input.length * static_cast<size_t>(ranks_));
  return run(collectives_, is_async, [=](hcclComm_t comm, hcclStream_t stream) {
    return hcclGather(input.data, output.data, input.count(), input.element.type, root, comm, stream);
  });
}

Handle Communicator::scatter(Object array, Object out, int root, bool is_async) {
  const Array input = rank_ == root ? Array::borrow(array, kRead, "array") : Array();
  const Array output = rank_ == root ? borrow_output(out, input) : Array::borrow(out, kWrite, "out");
  if (rank_ == root) check_length("array", input, output.length * static_cast<size_t>(ranks_));
  return run(collectives_, is_async, [=](hcclComm_t comm, hcclStream_t stream) {
    return hcclScatter(input.data, output.data, output.count(), output.element.type, root, comm, stream);
  });
}

Handle Communicator::barrier(bool is_async) { return run(collectives_, is_async, hcclBarrier); }

Handle Communicator::send(Object array, int peer, int tag, bool is_async) {
  const Array input = Array::borrow(array, kRead, "array");
  const auto issue = [=](hcclComm_t comm, hcclStream_t stream) {
    return hcclSendTagged(input.data, input.count(), input.element.type, peer, tag, comm, stream);
  };
  return GroupScope::submit({transfers_, Call::Kind::kSend, issue}, is_async);
}

Handle Communicator::receive(Object out, std::optional<int> peer, int tag, bool is_async) {
  if (peer && *peer < 0) throw py::value_error("peer must be a rank, or None for any");
  const Array output = Array::borrow(out, kWrite, "out");
  const auto source = std::make_shared<int>(-1);
  const auto issue = [=](hcclComm_t comm, hcclStream_t stream) {
    return hcclRecvTagged(output.data, output.count(), output.element.type, peer.value_or(HCCL_ANY_PEER), tag,
                          source.get(), comm, stream);
  };
  Call call{transfers_, Call::Kind::kReceive, issue};
  if (!peer) call.watch = watch_for_recovery(collectives_, transfers_);
  return GroupScope::submit(std::move(call), is_async, source);
}

}  // namespace hccl::python
