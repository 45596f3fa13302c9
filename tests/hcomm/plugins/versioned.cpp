// A plug-in in C++, as if built with another header: it knows the versions OLDEST to NEWEST.
#include <hccl/hcomm.hpp>

#ifndef OLDEST
#define OLDEST 1
#define NEWEST 1
#endif

namespace {

void write_exchange(hccl::hcomm::Schedule& s) {
  if (s.graph().group().ranks.size() != 2) return s.decline("it needs two ranks");
  s.send(1 - s.rank(), hcommInput, {0});
  s.reduce(1 - s.rank(), hcommInput, hcommOutput, {0});
}

struct LongerAlgorithm {
  hcommAlgorithm_t known;
  const char* unknown;
};

const hcommAlgorithm_t* get_algorithm(const hcommApi_t* api, int index) {
  thread_local std::string name;
  thread_local LongerAlgorithm algorithm;
  name = "version" + std::to_string(api->version);
  algorithm = {hccl::hcomm::describe<write_exchange>(name.c_str(), hcommAllReduce), "a field of a later version"};
  algorithm.known.size = sizeof algorithm;
  return index == 0 ? &algorithm.known : nullptr;
}

}  // namespace

const hcommPlugin_t hcommPlugin{sizeof hcommPlugin, OLDEST, NEWEST, get_algorithm};
