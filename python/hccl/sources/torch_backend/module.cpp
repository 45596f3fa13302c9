#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

#include "shared/priorities.h"
#include "torch_backend/backend.h"

namespace py = pybind11;
using hccl::python::Backend;

namespace {

using AnyBackend = c10::intrusive_ptr<c10d::Backend>;

AnyBackend create(c10::intrusive_ptr<c10d::Store> store, int rank, int ranks, std::chrono::milliseconds timeout,
                  std::string name, const hccl::python::PriorityName& priority) {
  const py::gil_scoped_release unlocked;
  return c10::make_intrusive<Backend>(std::move(store), rank, ranks, timeout, std::move(name),
                                      hccl::python::priority_named(priority));
}

Backend& ours(const AnyBackend& backend) { return dynamic_cast<Backend&>(*backend); }

}  // namespace

PYBIND11_MODULE(hccl_torch_backend, module) {
  py::module_::import("torch.distributed");
  module.def("create", create);
  module.def("is_ours", [](const AnyBackend& backend) { return dynamic_cast<Backend*>(backend.get()) != nullptr; });
  module.def("handles_of", [](const AnyBackend& backend) { return ours(backend).handles(); });
  module.def("priority_of", [](const AnyBackend& backend) { return hccl::python::name_of(ours(backend).priority()); });
  module.def("timeout_of", [](const AnyBackend& backend) { return ours(backend).timeout(); });
}
