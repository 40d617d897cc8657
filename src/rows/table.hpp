// An opened table: what its definition says, and the two statements that work on it.
#pragma once

#include <array>

#include "rows/database.hpp"
#include "rows/line.hpp"
#include "rows/row.hpp"

namespace holdfast::detail {

class TableState {
 public:
  enum class Lock { none, wait, at_once };

  /// Reads and checks the definition. Throws ConfigError.
  static std::shared_ptr<TableState> open(const std::shared_ptr<DatabaseState>& database,
                                          std::string_view name, const TableOptions& options);
  TableState(std::shared_ptr<DatabaseState> database, std::string_view name, sql::Schema schema,
             const TableOptions& options);

  [[nodiscard]] DatabaseState& database() const { return *database_; }
  [[nodiscard]] rows::Lines& lines() { return lines_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  /// With its schema, and the same however the table was named when it was opened.
  [[nodiscard]] const std::string& quoted_name() const { return quoted_name_; }
  [[nodiscard]] const Columns& names() const { return *names_; }
  [[nodiscard]] const sql::Column& column(std::size_t at) const { return schema_.columns[at]; }
  [[nodiscard]] std::string quoted_column(std::size_t at) const;
  [[nodiscard]] const std::vector<std::size_t>& key() const { return key_; }
  [[nodiscard]] std::size_t version() const { return version_; }
  [[nodiscard]] std::optional<std::size_t> fence() const { return fence_; }
  /// Whether a caller may not set this column: it is the version, the fence or part of the key.
  [[nodiscard]] bool reserved(std::size_t at) const;

  /// Whether changes of this column can be merged, given values that it keeps.
  [[nodiscard]] bool merges(std::size_t at) const { return merges_ && !column(at).constrained; }
  /// Whether nothing could tell this change, merged with others, from a write of its own.
  [[nodiscard]] bool merges(const Row& before, const Row& after) const;

  /// Empty if there is no such row.
  std::optional<Row> select(sql::Session& session, sql::Values key, Lock lock) const;

  /// Writes what differs, where the row is still `before`, and makes `after` the row as stored.
  /// It may begin a transaction, which the caller commits.
  void store(sql::Session& session, sql::Values key, const Row& before, Row& after,
             bool locked) const;

 private:
  void choose_key(const std::vector<std::string>& wanted);
  [[nodiscard]] std::size_t counter_column(const std::string& wanted, std::string_view role) const;
  [[nodiscard]] bool keeps(const Row& before, const Row& after) const;
  [[noreturn]] void fail(std::string_view problem) const;

  std::shared_ptr<DatabaseState> database_;
  const sql::Dialect& dialect_;
  std::string name_;
  sql::Schema schema_;
  std::string quoted_name_;
  std::shared_ptr<Columns> names_;
  std::vector<std::size_t> key_;
  std::size_t version_ = 0;
  std::optional<std::size_t> fence_;
  bool plain_ = false;  // an UPDATE does what it says, and no more
  bool merges_ = false;
  std::string column_list_;
  std::string where_key_;
  std::string where_unchanged_;
  std::array<std::string, 3> selects_;  // by Lock
  rows::Lines lines_;
};

}  // namespace holdfast::detail
