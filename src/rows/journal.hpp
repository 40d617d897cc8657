// The journal of `once` keys. A key is inserted in the transaction that it guards, so the two
// commit together, and a rival with the same key waits on the unique index for the verdict.
#pragma once

#include "rows/call.hpp"

namespace holdfast::rows {

/// One call's claim on its key, over all of its attempts.
class Once {
 public:
  enum class Verdict {
    fresh,      // the key is now this transaction's
    committed,  // an earlier attempt of this call committed, and its reply was lost
    replayed,   // another call used the key
  };

  /// `request` says what the call does. A key that comes back with another is an error.
  Once(Call& call, const OnceKey& key, const std::string& request);

  /// Begins the session's transaction.
  Verdict claim(sql::Session& session);

  /// Claims the keys of the callers that share a write. Unless all are fresh it throws
  /// sql::Failure, and each caller must claim its own.
  static void claim_all(sql::Session& session, std::span<const Once* const> claims);

 private:
  Verdict claim_in_journal(sql::Session& session);
  static bool insert(sql::Session& session, std::span<const Once* const> claims);

  Call& call_;
  std::vector<Value> entry_;  // the key, the request, and a random number that names this call
};

void create_journal(detail::DatabaseState& database, const QueryOptions& options);
std::int64_t prune_journal(detail::DatabaseState& database, Duration age,
                           const QueryOptions& options);

}  // namespace holdfast::rows
