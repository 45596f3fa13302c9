#include "hixl/connection.h"

#include "base/handles.h"
#include "hixl/topics.h"
#include "platform/device/backend.h"

namespace hccl::hixl {

Connection::Connection(Wireup wireup, std::shared_ptr<EndpointState> endpoint_state)
    : endpoint_state_(std::move(endpoint_state)),
      peer_(wireup.peer),
      description_(wireup.description),
      wireup_(std::move(wireup)),
      transport_(Connection::transport_for(peer_)->name()) {}

std::shared_ptr<Connection> Connection::open(Wireup wireup, std::shared_ptr<EndpointState> endpoint_state) {
  auto self = std::make_shared<Connection>(std::move(wireup), std::move(endpoint_state));
  self->handle_ = static_cast<hixlPeer_t>(HandleMap<Connection>::add(self));
  try {
    comm::Session& session = *self->wireup_.session;
    const LockGuard lock(self->mutex_);  // a notification may hand the handle out at once
    self->worker_ = rma::Worker::open(session.comm_state(), *self, self->endpoint_state_->region_table.registry(),
                                      self->wireup_.rma_config, std::move(self->wireup_.device),
                                      session.settings().transfer.threads);
  } catch (...) {
    HandleMap<Connection>::remove(self->handle_);
    throw;
  }
  return self;
}

std::shared_ptr<rma::Worker> Connection::worker() const {
  const LockGuard lock(mutex_);
  return worker_;
}

std::optional<Error> Connection::failure() const {
  const LockGuard lock(mutex_);
  return failure_;
}

void Connection::submit(rma::Request request) noexcept { worker()->submit(peer_, std::move(request)); }

std::shared_ptr<Completion> Connection::start_rpc(std::string rpc) {
  auto completion = std::make_shared<Completion>(1);
  submit({.segments = {{.kind = rma::Kind::kRpc,
                        .text = std::move(rpc),
                        .on_arrival = [completion](std::string_view response) { completion->response = response; }}},
          .on_end = [completion](const Error* failure) { completion->complete_one(failure); }});
  return completion;
}

std::string Connection::run_rpc(std::string rpc) {
  const std::shared_ptr<Completion> completion = start_rpc(std::move(rpc));
  completion->await(kForEver);
  return completion->response;
}

void Connection::end(std::string_view how) noexcept {
  std::call_once(ending_, [&] {
    if (const std::shared_ptr<rma::Worker> its = worker()) {
      try {
        throw Error(hcclInvalidUsage, "the connection to {} {}", description_, how);
      } catch (...) {
        its->stop(current_error());
      }
    }
    wireup_.session.reset();
    if (wireup_.probe) {
      wireup_.probe.reset();
      platform::device_backend().run_deferred_frees();
    }
  });
}

std::function<void()> Connection::admit_note(int /*peer*/, std::string_view note) {
  Reader reader(note);
  const auto topic = reader.get<Topic>();
  if (topic == Topic::kNotification) {
    endpoint_state_->notifications.check_capacity();
    return [this, text = std::string(reader.text())] { endpoint_state_->notifications.add(handle_, text); };
  }
  const std::shared_ptr<KvArrivals> arrivals = endpoint_state_->region_table.arrivals_of(reader.get<Key>());
  const auto id = reader.get<uint64_t>();
  const auto source = reinterpret_cast<uintptr_t>(handle_);
  if (topic == Topic::kKvBegin) {
    arrivals->expect(id, std::array{KvArrivals::Expectation{source, reader.get<KvShare>()}});
    return {};
  }
  if (topic != Topic::kKvLayer) throw Malformed();
  const int first_head = reader.get<int>();
  return [=, layer = reader.get<int>()] { arrivals->record_layer(id, source, first_head, layer); };
}

std::string Connection::handle_rpc(std::string_view rpc) {
  const RegionTable& region_table = endpoint_state_->region_table;
  Reader reader(rpc);
  const auto topic = reader.get<Topic>();
  if (topic == Topic::kKvLoad) return encode(region_table.arrivals_of(reader.get<Key>())->load());
  if (topic != Topic::kLookup && topic != Topic::kKvOpen) throw Malformed();
  const RegionTable::Entry entry = region_table.find(reader.text(), topic == Topic::kKvOpen);
  return entry.layout ? encode(entry.key, entry.layout->fields()) : encode(entry.key, entry.bytes);
}

void Connection::on_end(const Error& why) noexcept {
  {
    const LockGuard lock(mutex_);
    failure_ = why;
  }
  wireup_.session->watchdog().leave(control::PeerExit::kDestroyed);
  const auto record_loss = [this, &why](KvArrivals& arrivals) {
    arrivals.record_loss(reinterpret_cast<uintptr_t>(handle_), why);
  };
  endpoint_state_->region_table.visit_caches(record_loss);
  endpoint_state_->connection_ended.ring();
}

}  // namespace hccl::hixl
