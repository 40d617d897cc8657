#include "rows/row.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace holdfast {
namespace detail {

Columns::Columns(std::vector<std::string> column_names) : names{std::move(column_names)} {
  for (std::size_t i = 0; i < names.size(); ++i) positions.emplace(names[i], i);
  for (std::size_t i = 0; i < names.size(); ++i) positions.emplace(core::lower_case(names[i]), i);
}

std::optional<std::size_t> Columns::find(std::string_view name) const {
  auto found = positions.find(name);
  if (found == positions.end()) found = positions.find(core::lower_case(name));
  return found == positions.end() ? std::nullopt : std::optional{found->second};
}

std::size_t Columns::position_of(std::string_view name) const {
  if (const std::optional<std::size_t> position = find(name)) return *position;
  std::string known;
  for (const std::string& column : names) known += (known.empty() ? "" : ", ") + printable(column);
  throw InvalidArgument{
      fmt::format("there is no column {}; the columns are: {}", core::quote(name), known)};
}

Row RowAccess::make(std::shared_ptr<const Columns> columns, std::vector<Value> values) {
  Row row;
  row.columns_ = std::move(columns);
  row.values_ = std::move(values);
  return row;
}

std::vector<Row> RowAccess::make_all(sql::Result result) {
  const auto columns = std::make_shared<const Columns>(std::move(result.columns));
  std::vector<Row> rows;
  rows.reserve(result.rows.size());
  for (std::vector<Value>& values : result.rows) rows.push_back(make(columns, std::move(values)));
  return rows;
}

}  // namespace detail

namespace {

const detail::Columns& or_none(const std::shared_ptr<const detail::Columns>& columns) {
  static const detail::Columns none{{}};
  return columns ? *columns : none;
}

}  // namespace

std::size_t Row::position_of(std::string_view column) const {
  return or_none(columns_).position_of(column);
}

const std::vector<std::string>& Row::columns() const { return or_none(columns_).names; }

const Value& Row::operator[](std::string_view column) const { return values_[position_of(column)]; }

void Row::set(std::string_view column, Value value) {
  values_[position_of(column)] = std::move(value);
}

const Value& Row::at(int position) const {
  if (position < 0 || std::cmp_greater_equal(position, values_.size())) {
    throw InvalidArgument{fmt::format("there is no column {}; the row has {}, counted from 0",
                                      position, values_.size())};
  }
  return values_[static_cast<std::size_t>(position)];
}

std::int64_t Row::version() const {
  const std::optional<std::size_t> position = or_none(columns_).version;
  if (!position) throw InvalidArgument{"only a row from a Table has a version; use get()"};
  return get<std::int64_t>(static_cast<int>(*position));
}

void Row::refuse(std::string_view column, const Value& value) {
  throw InvalidArgument{fmt::format(
      "the column {} holds {}, which is not of the type asked for; ask for {}", core::quote(column),
      to_string(value), value.is_null() ? "a std::optional" : "a type that can hold it")};
}

}  // namespace holdfast
