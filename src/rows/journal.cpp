#include "rows/journal.hpp"

#include <array>
#include <bit>

#include <fmt/core.h>
#include <unistd.h>

#include "core/text.hpp"

namespace holdfast::rows {
namespace {

constexpr std::size_t longest_key = 255;
constexpr std::size_t most_in_one_insert = 64;
constexpr std::int64_t prune_batch = 1000;

bool is_missing_table(const DatabaseError& error) {
  return error.sqlstate() == "42P01" || error.sqlstate() == "42S02";
}

template <class Work>
auto needing_journal(Work work) {
  try {
    return work();
  } catch (const DatabaseError& error) {
    if (!is_missing_table(error)) throw;
    throw ConfigError{"once needs the table holdfast_journal; call create_journal() to make it"};
  }
}

bool journal_exists(sql::Session& session) {
  try {
    session.read("SELECT once_key FROM holdfast_journal WHERE 1 = 0");
    return true;
  } catch (const DatabaseError& error) {
    if (!is_missing_table(error)) throw;
    return false;
  }
}

Value as_blob(const std::string& text) { return Value{text}.to<Blob>(); }

std::int64_t random_identity() {
  std::int64_t number = 0;
  if (getentropy(&number, sizeof number) != 0)
    throw Error{"getentropy: " + core::error_text(errno)};
  return number;
}

}  // namespace

Once::Once(Call& call, const OnceKey& key, const std::string& request)
    : call_{call}, entry_{as_blob(key.text), as_blob(request), random_identity()} {
  if (key.text.empty() || key.text.size() > longest_key) {
    throw InvalidArgument{
        fmt::format("a once key has 1 to {} bytes, not {}", longest_key, key.text.size())};
  }
  call.resolve_lost_replies();
}

Once::Verdict Once::claim(sql::Session& session) {
  session.begin();
  return needing_journal([&] { return claim_in_journal(session); });
}

void Once::claim_all(sql::Session& session, std::span<const Once* const> claims) {
  while (!claims.empty()) {
    // Powers of two keep the prepared statements few.
    const std::size_t count = std::bit_floor(std::min(claims.size(), most_in_one_insert));
    session.begin();
    if (!insert(session, claims.first(count))) {
      throw sql::Failure{sql::Failure::Kind::interrupted, "a shared write met a used once key"};
    }
    claims = claims.subspan(count);
  }
}

// True if every key was new. A SELECT would miss a commit that is still in flight, but an INSERT
// waits for it.
bool Once::insert(sql::Session& session, std::span<const Once* const> claims) {
  const sql::Dialect& dialect = session.dialect();
  std::string tuples;
  std::vector<Value> values;
  for (const Once* claim : claims) {
    tuples += fmt::format("{}(?, ?, ?, {})", tuples.empty() ? "" : ", ", dialect.now);
    values.insert(values.end(), claim->entry_.begin(), claim->entry_.end());
  }
  const std::string sql =
      fmt::format("{} INTO holdfast_journal (once_key, request, call_id, created_at) VALUES {}{}",
                  dialect.insert_if_new, tuples, dialect.if_new_suffix);
  return session.write(sql, values).written == std::ssize(claims);
}

Once::Verdict Once::claim_in_journal(sql::Session& session) {
  if (insert(session, std::array<const Once*, 1>{this})) {
    call_.clear_doubt();
    return Verdict::fresh;
  }
  const sql::Result found = session.read(
      "SELECT request, call_id FROM holdfast_journal WHERE once_key = ?", {entry_.data(), 1});
  if (found.rows.empty()) throw sql::Failure{sql::Failure::Kind::busy, "the once key was pruned"};
  const std::vector<Value>& earlier = found.rows.front();
  if (earlier[1] == entry_[2]) return Verdict::committed;
  call_.clear_doubt();
  if (earlier[0] != entry_[1]) {
    throw InvalidArgument{fmt::format(
        "the once key {} was used for [{}], and now comes with [{}]; give each request its own key",
        to_string(entry_[0]), printable(sql::text_of(earlier[0])),
        printable(sql::text_of(entry_[1])))};
  }
  return Verdict::replayed;
}

void create_journal(detail::DatabaseState& database, const QueryOptions& options) {
  Call{database, options}.run([](sql::Session& session) {
    // Looking first needs no right to create tables.
    if (journal_exists(session)) return;
    const sql::Dialect& dialect = session.dialect();
    try {
      // The second key is the index for pruning: no other way to declare one suits all three.
      session.write(fmt::format(
          "CREATE TABLE holdfast_journal (once_key {} NOT NULL PRIMARY KEY, request {} NOT NULL, "
          "call_id BIGINT NOT NULL, created_at BIGINT NOT NULL, UNIQUE (created_at, once_key)){}",
          dialect.key_bytes, dialect.long_bytes, dialect.table_suffix));
    } catch (const DatabaseError&) {
      if (!journal_exists(session)) throw;  // else another process was quicker
    }
  });
}

std::int64_t prune_journal(detail::DatabaseState& database, Duration age,
                           const QueryOptions& options) {
  const auto run = [&](auto work) {
    return needing_journal([&] { return Call{database, options}.run(work); });
  };
  const std::int64_t now = run([](sql::Session& session) {
    const sql::Result clock = session.read(fmt::format("SELECT {}", session.dialect().now));
    return sql::number_of(clock.rows.at(0).at(0));
  });
  const Value cutoff = now - std::chrono::ceil<std::chrono::microseconds>(age.chrono()).count();

  // MySQL takes a LIMIT here only inside a derived table.
  const std::string prune = fmt::format(
      "DELETE FROM holdfast_journal WHERE created_at <= (SELECT MAX(created_at) FROM (SELECT "
      "created_at FROM holdfast_journal WHERE created_at <= ? ORDER BY created_at LIMIT {}) "
      "oldest)",
      prune_batch);
  for (std::int64_t total = 0;;) {
    const std::int64_t pruned =
        run([&](sql::Session& session) { return session.write(prune, {&cutoff, 1}).written; });
    total += pruned;
    if (pruned < prune_batch) return total;
  }
}

}  // namespace holdfast::rows
