// The inside of a Row.
#pragma once

#include <map>

#include <holdfast/row.hpp>

#include "sql/connection.hpp"

namespace holdfast::detail {

/// The names that all rows of a table, or of a query's result, share.
struct Columns {
  explicit Columns(std::vector<std::string> column_names);

  /// Case matters only between columns that differ by nothing else.
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const;
  /// Throws InvalidArgument.
  [[nodiscard]] std::size_t position_of(std::string_view name) const;

  std::vector<std::string> names;
  std::map<std::string, std::size_t, std::less<>> positions;
  std::optional<std::size_t> version;
};

struct RowAccess {
  static Row make(std::shared_ptr<const Columns> columns, std::vector<Value> values);
  static std::vector<Row> make_all(sql::Result result);

  static std::vector<Value>& values(Row& row) { return row.values_; }
  static bool same_table(const Row& a, const Row& b) { return a.columns_ == b.columns_; }
};

}  // namespace holdfast::detail
