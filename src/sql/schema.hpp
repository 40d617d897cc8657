// What must be known of a table to tell, without asking, what a write will do to it.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <holdfast/value.hpp>

namespace holdfast::sql {

struct TableName {
  std::string schema;  // empty for the connection's own
  std::string table;
};

struct Column {
  enum class Type { integer, boolean, real, decimal, text, blob, timestamp, other };

  std::string name;
  Type type = Type::other;
  bool nullable = true;
  bool constrained = false;  // a CHECK, a unique key or a foreign key may refuse a value
  std::int64_t min = std::numeric_limits<std::int64_t>::min();
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
  std::size_t plain_length = 0;  // ASCII text up to this long is stored as it is

  void set_integer(int bits, bool is_unsigned = false);

  /// `value` in the type that reading this column gives. Empty if it has no such form.
  [[nodiscard]] std::optional<Value> convert(const Value& value) const;
  /// True only where a converted value is sure to be stored as it is: no rounding, no padding.
  [[nodiscard]] bool keeps(const Value& value) const;
};

struct Schema {
  /// Triggers, rules, computed columns and the like: whatever makes an UPDATE do more than it says.
  enum class Effects { none, hidden, some };

  struct UniqueKey {
    std::string name;
    bool primary = false;
    std::vector<std::string> columns{};
  };

  TableName name;  // as the server spells it
  std::vector<Column> columns{};
  std::vector<UniqueKey> unique_keys{};
  Effects effects = Effects::none;

  /// The columns of one key arrive in order, and together.
  void add_key_column(const std::string& key, bool primary, const std::string& column);
  void constrain(std::string_view column);
};

/// Fields of a catalogue query's row. NULL reads as empty, or zero.
inline std::string text_of(const Value& value) { return value.to<std::string>().value_or(""); }
inline std::int64_t number_of(const Value& value) { return value.to<std::int64_t>().value_or(0); }

}  // namespace holdfast::sql
