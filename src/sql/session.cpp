#include "sql/session.hpp"

#include <fmt/core.h>

#include "core/among.hpp"
#include "core/text.hpp"
#include "sql/scanner.hpp"

namespace holdfast::sql {
namespace {

using namespace std::chrono_literals;

// Waiting longer for a commit's verdict turns an OutcomeUnknown into an answer. For any other
// statement the answer is known, and the wait only lets the server free its locks.
constexpr auto commit_grace = 2000ms;
constexpr auto other_grace = 500ms;

// A procedure or a compound statement, which can commit some of its steps and then fail.
bool has_steps(std::string_view sql) {
  return core::among(first_word(sql), {"call", "do", "execute", "begin", "if", "case", "loop",
                                       "while", "repeat", "for"});
}

}  // namespace

Result Session::run(std::string_view sql, Values values, bool commits) {
  if (limit_.wait.over()) throw Failure{Failure::Kind::interrupted, ""};
  if (!connection_) connection_ = pool_.take(limit_.wait, std::exchange(paused_, false));
  if (connection_->broken()) throw Failure{Failure::Kind::lost, "the connection was closed"};
  limit_.grace = commits ? commit_grace : other_grace;
  try {
    return connection_->execute(sql, values, limit_);
  } catch (const DatabaseError&) {
    in_disarray_ = commits && has_steps(sql);
    throw;
  } catch (Failure& failure) {
    in_disarray_ = commits && has_steps(sql);
    if (in_disarray_ && failure.kind != Failure::Kind::lost)
      failure.kind = Failure::Kind::reply_lost;
    if (failure.kind != Failure::Kind::reply_lost) throw;
    // Whatever cut this connection without a word has probably cut the idle ones too.
    if (connection_->broken()) pool_.close_idle();
    if (!commits) failure.kind = Failure::Kind::lost;
    throw;
  }
}

Result Session::read(std::string_view sql, Values values) { return run(sql, values, false); }

Result Session::write(std::string_view sql, Values values) {
  if (sql.find('\0') != std::string_view::npos) {
    throw InvalidArgument{core::quote(sql) + " holds a zero byte; pass data as a '?' value"};
  }
  Result result = run(sql, values, !begun_);
  if (connection_->in_transaction() == begun_) return result;
  if (begun_) {
    throw OutcomeUnknown{fmt::format(
        "{} ended the transaction, so earlier steps may be committed; run it outside transact",
        core::quote(sql))};
  }
  throw InvalidArgument{
      fmt::format("{} left a transaction open, and was undone; use transact", core::quote(sql))};
}

void Session::begin() {
  if (begun_) return;
  run(dialect().begin, {}, false);
  begun_ = true;
}

void Session::commit() {
  if (!begun_) return;
  run("COMMIT", {}, true);
  begun_ = false;
}

void Session::pause() {
  if (begun_ || !connection_) return;
  paused_ = true;
  pool_.give_back(std::move(connection_), true);
}

void Session::release() noexcept {
  if (std::exchange(paused_, false)) pool_.places_.pass_on();
  if (!connection_) return;
  begun_ = false;
  try {
    const bool open = std::exchange(in_disarray_, false) || connection_->in_transaction();
    if (open && !connection_->broken()) {
      connection_->execute("ROLLBACK", {}, {.wait = {core::Clock::now() + other_grace}});
    }
  } catch (const std::exception&) {
    // The pool closes the connection, which rolls back too.
  }
  pool_.give_back(std::move(connection_), false);
}

void Session::share(std::stop_token stop, core::TimePoint stay_until) {
  limit_.wait.stop = std::move(stop);
  limit_.stay_until = stay_until;
}

}  // namespace holdfast::sql
