// What one caller wants done to one row, and the rules for doing it. Only read() does any I/O.
#pragma once

#include <variant>

#include "rows/table.hpp"

namespace holdfast::rows {

class Change {
 public:
  /// A read. On a fenced table it stamps the token, and leaves the version.
  struct Look {};
  struct Adjustment {
    std::size_t column;
    std::int64_t by;
    std::optional<std::int64_t> min;
    std::optional<std::int64_t> max;
  };
  using Action = std::variant<Look, const RowFunction*, Adjustment>;

  /// Checks the arguments. The table, and a function, must outlive the change.
  Change(const detail::TableState& table, const RowKey& key, Action action, StepOptions conditions);

  [[nodiscard]] const detail::TableState& table() const { return table_; }
  /// In the types of the key's columns.
  [[nodiscard]] const std::vector<Value>& key() const { return key_; }
  /// The key as bytes that sort as integers and text do.
  [[nodiscard]] std::string id() const;
  /// Names the table and the key, for messages.
  [[nodiscard]] std::string subject() const;
  /// Says what is asked, for the journal.
  [[nodiscard]] std::string request() const;
  [[nodiscard]] bool runs_user_code() const { return action_.index() == 1; }
  /// False where it is known beforehand that the change needs a write of its own.
  [[nodiscard]] bool may_merge() const;

  /// Throws NotFound.
  Row read(sql::Session& session, detail::TableState::Lock lock) const;
  /// The row as this change would leave it. Whatever it throws is a refusal.
  [[nodiscard]] Row apply(const Row& before) const;

 private:
  void check_adjustment(const Adjustment& adjustment) const;
  void check_fence() const;
  [[nodiscard]] std::int64_t checked_version(const Row& row) const;
  void call(const RowFunction& function, const Row& before, Row& after) const;
  [[nodiscard]] std::int64_t adjusted(const Adjustment& adjustment, const Value& value) const;

  const detail::TableState& table_;
  std::vector<Value> key_;
  Action action_;
  StepOptions conditions_;
};

}  // namespace holdfast::rows
