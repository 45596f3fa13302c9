#pragma once

#include <cstdint>

namespace hccl::hixl {

// Each note and question between endpoints starts with one of these.
enum class Topic : uint8_t {
  kNotification,  // the application's text
  kKvBegin,       // the cache's key, the sequence's id, KvShare
  kKvLayer,       // key, id, the share's first head, the layer that has arrived
  kLookup,        // a name. The answer has the key and the size
  kKvOpen,        // a name. The answer has the key and the hixlKvLayout_t
  kKvLoad,        // key. The answer has the tokens
};

}  // namespace hccl::hixl
