// Database::transact and its steps.
//
// PostgreSQL takes a second to notice a deadlock, so transactions here avoid making one. Rows have
// a global order, and a step waits for a lock only if its row comes after all that it holds.
// Otherwise it tries the lock without waiting. If that fails, the next attempt starts by locking,
// in order, every row met so far.
#include <map>

#include <fmt/core.h>

#include "core/among.hpp"
#include "core/text.hpp"
#include "rows/change.hpp"
#include "rows/journal.hpp"
#include "sql/scanner.hpp"

namespace holdfast {
namespace {

using Lock = detail::TableState::Lock;

struct MetRow {
  std::shared_ptr<detail::TableState> table;
  std::vector<Value> key;
};
using MetRows = std::map<std::string, MetRow>;  // in the global order

bool ends_transaction(std::string_view sql, const sql::Dialect& dialect) {
  const std::string word = sql::first_word(sql);
  if (word == "rollback") return sql::first_word(sql, 1) != "to" && sql::first_word(sql, 2) != "to";
  return core::among(word, {"begin", "start", "commit", "end", "abort"}) ||
         (dialect.ddl_commits &&
          core::among(word, {"create", "alter", "drop", "rename", "truncate", "lock", "grant",
                             "revoke", "analyze", "optimize", "flush"}));
}

}  // namespace

class detail::TxState {
 public:
  TxState(DatabaseState& database, sql::Session& session, const TransactOptions& options,
          const rows::Call& call, MetRows& met)
      : database_{database}, session_{session}, options_{options}, call_{call}, met_{met} {}

  void run(const std::function<void()>& body) {
    session_.begin();
    for (const auto& [id, row] : met_) row.table->select(session_, row.key, Lock::wait);
    try {
      body();
    } catch (...) {
      // The body may have caught a deadlock and thrown something of its own.
      if (overrides_body_) std::rethrow_exception(failure_);
      throw;
    }
    if (options_.fence && wrote_ && !fenced_ && !failure_) {
      throw InvalidArgument{
          "transact: the token would go unchecked, so nothing was written; take a step on a table "
          "that was opened with its .fence column"};
    }
    guarded([&] { session_.commit(); });
  }

  Row step(const std::shared_ptr<TableState>& table, const RowKey& key, rows::Change::Action action,
           StepOptions conditions) {
    const std::scoped_lock one_at_a_time{mutex_};
    if (&table->database() != &database_) {
      throw InvalidArgument{
          fmt::format("table {} was opened on another Database; open it on this one",
                      core::quote(table->name()))};
    }
    if (table->fence() && !conditions.fence) conditions.fence = options_.fence;
    fenced_ = fenced_ || table->fence();
    const rows::Change change{*table, key, action, conditions};
    const Lock lock = lock_for(table, change);
    const Row before = guarded([&] { return change.read(session_, lock); });
    Row after = change.apply(before);
    guarded([&] { table->store(session_, change.key(), before, after, lock != Lock::none); });
    wrote_ = wrote_ || !std::holds_alternative<rows::Change::Look>(action);
    return after;
  }

  sql::Result execute(std::string_view sql, sql::Values values) {
    const std::scoped_lock one_at_a_time{mutex_};
    if (ends_transaction(sql, session_.dialect())) {
      throw InvalidArgument{
          fmt::format("{} would end the transaction; run it outside transact", core::quote(sql))};
    }
    sql::Result result = guarded([&] { return session_.write(sql, values); });
    wrote_ = wrote_ || result.written > 0;
    return result;
  }

 private:
  Lock lock_for(const std::shared_ptr<TableState>& table, const rows::Change& change) {
    if (options_.strategy == Strategy::optimistic) return Lock::none;
    const auto [row, is_new] =
        met_.try_emplace(table->quoted_name() + change.id(), MetRow{table, change.key()});
    const bool in_order = !is_new || std::next(row) == met_.end();
    return in_order || !call_.can_retry() ? Lock::wait : Lock::at_once;
  }

  // After an error PostgreSQL ignores the rest, and MySQL may have rolled back and would commit
  // each further statement by itself. So the first error is final, even if the body catches it.
  template <class Work>
  std::invoke_result_t<Work> guarded(Work work) {
    if (failure_) std::rethrow_exception(failure_);
    try {
      return work();
    } catch (const NotFound&) {
      throw;
    } catch (const Error& error) {
      failure_ = std::current_exception();
      overrides_body_ = dynamic_cast<const sql::Failure*>(&error) != nullptr ||
                        dynamic_cast<const OutcomeUnknown*>(&error) != nullptr;
      throw;
    }
  }

  DatabaseState& database_;
  sql::Session& session_;
  const TransactOptions& options_;
  const rows::Call& call_;
  MetRows& met_;
  std::recursive_mutex mutex_;  // an update's function may take further steps
  std::exception_ptr failure_;
  bool overrides_body_ = false;
  bool wrote_ = false;
  bool fenced_ = false;  // a step was on a fenced table
};

Committed Database::transact(const std::function<void(Tx&)>& body,
                             const TransactOptions& options) const {
  if (!body) throw InvalidArgument{"transact was given an empty function"};
  rows::Call call{*state_, options};
  std::optional<rows::Once> once;
  if (options.once) once.emplace(call, *options.once, "transact");
  MetRows met;
  return call.run_observed("transact", "", [&](sql::Session& session) {
    using Verdict = rows::Once::Verdict;
    const Verdict verdict = once ? once->claim(session) : Verdict::fresh;
    if (verdict == Verdict::fresh) {
      detail::TxState state{*state_, session, options, call, met};
      Tx tx{state};
      state.run([&] { body(tx); });
    }
    return Committed{call.attempts(), verdict == Verdict::replayed};
  });
}

Row Tx::read(const Table& table, const RowKey& key, const StepOptions& options) {
  return state_.step(table.state_, key, rows::Change::Look{}, options);
}

Row Tx::update(const Table& table, const RowKey& key, const RowFunction& change,
               const StepOptions& options) {
  return state_.step(table.state_, key, &change, options);
}

Row Tx::adjust(const Table& table, const RowKey& key, std::string_view column, std::int64_t by,
               const AdjustStepOptions& options) {
  const rows::Change::Adjustment adjustment{table.state_->names().position_of(column), by,
                                            options.min, options.max};
  return state_.step(table.state_, key, adjustment, {options.if_version, options.fence});
}

std::int64_t Tx::execute(std::string_view sql, const std::vector<Value>& values) {
  return state_.execute(sql, values).written;
}

std::vector<Row> Tx::query(std::string_view sql, const std::vector<Value>& values) {
  return detail::RowAccess::make_all(state_.execute(sql, values));
}

}  // namespace holdfast
