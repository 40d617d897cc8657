#pragma once

#include <memory>

#include "sql/pool.hpp"

namespace holdfast::sql {

/// One attempt's statements. It takes a connection on first need, and rolls back what it has not
/// committed. Only a statement that commits can fail as `reply_lost`.
class Session {
 public:
  Session(Pool& pool, core::Wait wait) : pool_{pool}, limit_{std::move(wait)} {}
  ~Session() { release(); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  [[nodiscard]] const Dialect& dialect() const { return pool_.driver().dialect(); }

  /// For a statement that is known to write nothing.
  Result read(std::string_view sql, Values values = {});
  /// Outside a transaction, this commits.
  Result write(std::string_view sql, Values values = {});

  /// Each does nothing if there is nothing to do.
  void begin();
  void commit();
  /// Rolls back, and gives the connection back.
  void release() noexcept;
  /// Outside a transaction, lets others have the connection until the next statement.
  void pause();

  /// From here on the session works for several callers: see Limit.
  void share(std::stop_token stop, core::TimePoint stay_until);

 private:
  Result run(std::string_view sql, Values values, bool commits);

  Pool& pool_;
  Limit limit_;
  std::unique_ptr<Connection> connection_;
  bool paused_ = false;
  bool begun_ = false;
  bool in_disarray_ = false;  // a procedure failed, and MySQL does not say what it left open
};

}  // namespace holdfast::sql
