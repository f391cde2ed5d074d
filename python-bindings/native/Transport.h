//===- Transport.h - The runtime's messages, carried by Python --*- C++ -*-===//

#ifndef CEL_PYTHON_BINDINGS_NATIVE_TRANSPORT_H
#define CEL_PYTHON_BINDINGS_NATIVE_TRANSPORT_H

#include "Native.h"
#include "cel/Runtime/Transfers.h"

namespace cel::python {

/// Forwards to an object over mpi4py, so that CEL itself links no MPI.
class PythonTransport : public runtime::Transport {
public:
  PythonTransport(nb::object carrier, int64_t rank)
      : Transport(rank), carrier(std::move(carrier)) {}

  void start(int64_t number, const void *from, void *to) override {
    call("start", number, toNumber(from), toNumber(to));
  }
  void wait(int64_t number) override { call("wait", number); }
  void progress() override { call("progress"); }
  void sum(std::span<double> values) override {
    call("sum", toNumber(values.data()), values.size());
  }

private:
  static uintptr_t toNumber(const void *address) {
    return reinterpret_cast<uintptr_t>(address);
  }

  template <typename... Arguments>
  void call(const char *method, Arguments... arguments) {
    nb::gil_scoped_acquire acquire;
    // A solver's callback may have left an exception pending.
    nb::error_scope pending;
    try {
      carrier.attr(method)(arguments...);
    } catch (const nb::python_error &error) {
      carrier.attr("abort")(error.value());
    }
  }

  nb::object carrier;
};

} // namespace cel::python

#endif // CEL_PYTHON_BINDINGS_NATIVE_TRANSPORT_H
