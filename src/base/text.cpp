#include "base/text.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>

namespace hccl {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  const std::string terminated(trim(text));
  char* end = nullptr;
  errno = 0;
  const int64_t value = std::strtoll(terminated.c_str(), &end, 0);
  if (terminated.empty() || end != terminated.data() + terminated.size() || errno != 0) return std::nullopt;
  return value;
}

std::optional<double> parse_number(std::string_view text) {
  text = trim(text);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<size_t> parse_size(std::string_view text) {
  std::string digits = lower_case(trim(text));
  const size_t suffix = digits.ends_with("ib") ? 2 : digits.ends_with("b") ? 1 : 0;
  digits.erase(digits.size() - suffix);
  const size_t unit = digits.empty() ? std::string_view::npos : std::string_view("kmg").find(digits.back());
  const int shift = unit == std::string_view::npos ? 0 : 10 * static_cast<int>(unit + 1);
  if (shift != 0) digits.pop_back();
  const std::optional<double> number = parse_number(digits);
  if (!number || *number < 0 || std::ldexp(*number, shift) >= 0x1p62) return std::nullopt;
  return static_cast<size_t>(std::ldexp(*number, shift));
}

bool is_ip_address(const std::string& text, int family) {
  in6_addr parsed{};
  return text.find('\0') == std::string::npos && inet_pton(family, text.c_str(), &parsed) == 1;
}

bool is_ip_address(const std::string& text) { return is_ip_address(text, AF_INET) || is_ip_address(text, AF_INET6); }

std::string list_ranks(std::span<const int> ranks) {
  constexpr size_t kShown = 16;
  const std::span<const int> shown = ranks.first(std::min(ranks.size(), kShown));
  std::string text = fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", fmt::join(shown, ", "));
  if (ranks.size() > kShown) text += fmt::format(" and {} more", ranks.size() - kShown);
  return text;
}

std::optional<Character> first_character(std::string_view text) {
  constexpr std::array<char32_t, 5> kMinCodeOfLength{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return Character{lead, 1};
  if (length == 1 || length > std::min<size_t>(4, text.size())) return std::nullopt;

  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (byte & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kMinCodeOfLength[length] || code > 0x10ffff || is_surrogate) return std::nullopt;
  return Character{code, length};
}

std::string as_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const std::optional<Character> first = first_character(text);
    valid += first ? text.substr(0, first->bytes) : "?";
    text.remove_prefix(first ? first->bytes : 1);
  }
  return valid;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0];
    ++row[0];
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

uint64_t fingerprint(std::string_view bytes) noexcept {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace hccl
