#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hccl::cli::report {

// For a terminal or a page.
struct Table {
  enum class Align { kLeft, kRight };

  struct Column {
    std::string title;
    Align align = Align::kRight;
  };

  struct Cell {
    std::string text;
    std::optional<double> share{};  // a page draws it as a bar
  };

  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows{};
  size_t omitted_rows = 0;

  std::string as_text() const;
};

}  // namespace hccl::cli::report
