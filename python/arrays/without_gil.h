#pragma once

#include <pybind11/pybind11.h>

#include "shared/failure.h"

namespace hccl::python {

class WithoutGil {
 public:
  WithoutGil() = default;
  ~WithoutGil() { sleep_for_ever_if_python_has_ended(); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  pybind11::gil_scoped_release release_;
};

template <class Body>
auto without_gil(Body body) {
  const WithoutGil unlocked;
  return body();
}

}  // namespace hccl::python
