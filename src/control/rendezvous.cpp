#include "control/rendezvous.h"

#include "base/process.h"
#include "base/text.h"
#include "control/root.h"
#include "control/wire.h"

namespace hccl {

Secret random_secret() { return {random_word(), random_word()}; }

Rendezvous Rendezvous::create(const Settings& settings) {
  if (!settings.root_address.empty()) return agreed(Address::parse(settings.root_address), settings);
  Fd listener = listen_at(Address::of_interface(settings.interfaces), SOCK_STREAM);
  const Rendezvous rendezvous{bound_address(listener), random_secret(), false};
  start_thread("hccl-root", [root = std::make_shared<Root>(std::move(listener), rendezvous.ticket)] {
    root->serve();
  }).detach();
  return rendezvous;
}

Rendezvous Rendezvous::agreed(const Address& address, const Settings& settings) {
  return {address, {fingerprint(settings.job_token), fingerprint(settings.job_token + "hccl")}, true};
}

hcclUniqueId Rendezvous::to_id() const {
  hcclUniqueId id{};
  encode(kRootMagic, address, ticket, static_cast<uint8_t>(opened_by_rank_zero)).copy(id.internal, sizeof id.internal);
  return id;
}

Rendezvous Rendezvous::from_id(const hcclUniqueId& id) {
  Reader reader({id.internal, sizeof id.internal});
  const auto magic = reader.get<uint32_t>();
  const Rendezvous rendezvous{reader.get<Address>(), reader.get<Secret>(), reader.get<uint8_t>() != 0};
  if (magic != kRootMagic || !rendezvous.address.is_valid()) {
    reject("the unique id did not come from hcclGetUniqueId; make it on one rank and copy all its bytes to the others");
  }
  return rendezvous;
}

}  // namespace hccl
