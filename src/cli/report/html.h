#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

#include "table.h"

namespace hccl::cli::report {

// Markup. Only a literal pattern can hold tags: any text that fills it in is escaped.
class Html {
 public:
  Html() = default;

  template <size_t kSize, class... Args>
  explicit Html(const char (&pattern)[kSize], const Args&... args)
      : markup_(fmt::format(fmt::runtime(pattern), fill(args)...)) {}

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  const std::string& markup() const { return markup_; }

 private:
  static std::string fill(std::string_view text);
  static std::string_view fill(const Html& html) { return html.markup_; }
  template <class Number>
  requires std::is_arithmetic_v<Number>
  static Number fill(Number number) { return number; }

  std::string markup_;
};

Html table_html(const Table& table);

// A whole page, which loads nothing and runs nothing.
std::string document(std::string_view subtitle, const Html& body);

}  // namespace hccl::cli::report
