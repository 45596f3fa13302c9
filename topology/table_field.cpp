#include "topology/table_field.h"

#include <charconv>

#include "base/error.h"
#include "base/small_file.h"
#include "base/text.h"

namespace hccl::topology {
namespace {

std::string tidied(std::string_view text) { return lower_case(trim(text)); }

// Runs before the parser builds a tree. Gives the field in which the text ends, for a file that has been cut off.
std::string_view check_nesting(std::string_view text, const std::string& path) {
  std::string_view latest_text;
  std::string_view latest_key;
  for (size_t at = 0, depth = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      ++at;
      const size_t start = at;
      while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2U : 1U;
      latest_text = text.substr(start, at - start);
    } else if (text[at] == ':') {
      latest_key = latest_text;
    } else if (text[at] == ']' || text[at] == '}') {
      depth -= depth > 0 ? 1 : 0;
    } else if (text[at] == '[' || text[at] == '{') {
      ++depth;
    }
    if (depth > TableField::kMaxNestingDepth) {
      reject("{} has more than {} levels of nesting, which is the limit", path, TableField::kMaxNestingDepth);
    }
  }
  return latest_key;
}

}  // namespace

nlohmann::json TableField::parse(const std::string& path) {
  const std::string text = read_small_file(path, kMaxFileBytes);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    hccl::reject("{} is in UTF-16; save it as UTF-8", path);
  }
  const std::string_view last_key = check_nesting(text, path);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const auto* const syntax = dynamic_cast<const nlohmann::json::parse_error*>(&error);
    if (syntax && syntax->byte > text.size() && !last_key.empty()) {
      hccl::reject("{} is cut off after {} bytes, in or after the field \"{:.64}\"", path, text.size(),
                   as_utf8(last_key));
    }
    const std::string_view reason = error.what();
    hccl::reject("{} is not JSON: {:.300}", path, as_utf8(reason.substr(reason.find(']') + 2)));
  }
}

std::optional<TableField> TableField::find(std::string_view key) const {
  if (!value_->is_object()) fail("it must be a map");
  auto found = value_->find(key);
  for (auto next = value_->begin(); found == value_->end() && next != value_->end(); ++next) {
    if (next.key().size() >= key.size() && tidied(next.key()) == key) found = next;
  }
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return TableField(*found, this, key);
}

TableField TableField::operator[](std::string_view key) const {
  const std::optional<TableField> found = find(key);
  if (!found) hccl::reject("{}{} {} is missing", place(), parent_ ? ":" : "", key);
  return *found;
}

size_t TableField::size() const {
  if (!value_->is_array()) fail("it must be a list");
  return value_->size();
}

std::string TableField::text() const {
  constexpr size_t kMaxFieldBytes = 255;
  if (!value_->is_string() && !value_->is_number()) fail("it must be a text or a number");
  std::string text = value_->is_string() ? tidied(value_->get_ref<const std::string&>()) : value_->dump();
  if (text.size() > kMaxFieldBytes) reject("it must have at most {} bytes", kMaxFieldBytes);
  return text;
}

int TableField::integer(int most) const {
  const std::string digits = text();
  int number = -1;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  const std::string_view rest(end, digits.data() + digits.size());
  if ((!rest.empty() && rest != ".0") || number < 0 || number > most) {
    reject("it must be a whole number from 0 to {}", most);
  }
  return number;
}

std::string TableField::place() const {
  if (!parent_) return fmt::format("{}:", key_);
  if (key_.empty()) return fmt::format("{}[{}]", parent_->place(), index_);
  return fmt::format("{}{}{}", parent_->place(), parent_->parent_ ? "." : " ", key_);
}

void TableField::fail(std::string_view problem) const {
  const std::string value = value_->is_primitive() ? value_->dump() : value_->is_array() ? "a list" : "a map";
  hccl::reject("{}{} is {:.80}, but {}", place(), parent_ ? "" : " the table", value, problem);
}

}  // namespace hccl::topology
