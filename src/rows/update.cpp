// The calls of a Table: one attempt under each strategy.
#include "rows/change.hpp"
#include "rows/journal.hpp"

namespace holdfast {
namespace {

using Lock = detail::TableState::Lock;

constexpr int conflicts_before_locking = 2;

class Update {
 public:
  template <class Options>
  Update(detail::TableState& table, const rows::Change& change, const Options& options)
      : table_{table},
        change_{change},
        call_{table.database(), options, [&change] { return change.subject(); }} {
    if constexpr (requires { options.once; }) {
      strategy_ = options.strategy;
      if (options.once) once_.emplace(call_, *options.once, change.request());
    }
  }

  Updated run(std::string_view operation) {
    return call_.run_observed(operation, table_.name(), [this](sql::Session& session) {
      Row row = strategy_ == Strategy::automatic ? attempt_in_line(session)
                                                 : attempt(session, locks(), nullptr);
      return Updated{std::move(row), call_.attempts(), replayed_};
    });
  }

  Row look() {
    return call_.run([this](sql::Session& session) { return attempt(session, locks(), nullptr); });
  }

 private:
  [[nodiscard]] bool contended() const { return call_.conflicts() >= conflicts_before_locking; }

  // With a once key there is a transaction anyway, and the lock costs nothing more.
  [[nodiscard]] bool locks() const {
    return strategy_ == Strategy::pessimistic ||
           (strategy_ == Strategy::automatic && (contended() || once_));
  }

  Row attempt_in_line(sql::Session& session) {
    replayed_ = false;
    // A shared write claims its keys last, and a function must not run for a key that is used.
    const bool alone = call_.disturbed() || call_.in_doubt() || (once_ && change_.runs_user_code());
    rows::Place place{table_.lines(),
                      change_,
                      call_.wait(),
                      {.alone = alone, .locked = contended(), .once = once_ ? &*once_ : nullptr}};
    try {
      if (std::optional<Row> row = place.await()) return *std::move(row);
      return attempt(session, locks() || place.locks(), &place);
    } catch (const sql::Failure& failure) {
      if (failure.kind == sql::Failure::Kind::reply_lost) sent_ = place.sent();
      throw;
    }
  }

  Row attempt(sql::Session& session, bool locked, rows::Place* place) {
    if (once_) {
      const rows::Once::Verdict verdict = once_->claim(session);
      if (verdict == rows::Once::Verdict::committed) return std::move(sent_);
      replayed_ = verdict == rows::Once::Verdict::replayed;
      if (replayed_) return change_.read(session, Lock::none);
    }
    if (locked) session.begin();
    const Row before = change_.read(session, locked ? Lock::wait : Lock::none);
    // A function may be slow, or need a connection itself.
    if (change_.runs_user_code()) session.pause();

    const auto write = [&](Row& after, const rows::Place::Company* company) {
      if (company != nullptr) {
        session.share(company->interrupt, company->stay_until);
        rows::Once::claim_all(session, company->claims);
      }
      table_.store(session, change_.key(), before, after, locked);
      if (once_) sent_ = after;
      session.commit();
      session.release();
    };
    if (place != nullptr) return place->lead(before, std::ref(write));
    Row after = change_.apply(before);
    write(after, nullptr);
    return after;
  }

  detail::TableState& table_;
  const rows::Change& change_;
  rows::Call call_;
  Strategy strategy_ = Strategy::automatic;
  std::optional<rows::Once> once_;
  Row sent_;  // the answer, should a commit turn out to have lost only its reply
  bool replayed_ = false;
};

}  // namespace

Row Table::read(const RowKey& key, const ReadOptions& options) const {
  const rows::Change change{*state_, key, rows::Change::Look{}, {.fence = options.fence}};
  return Update{*state_, change, options}.look();
}

Updated Table::update(const RowKey& key, const RowFunction& change,
                      const UpdateOptions& options) const {
  const rows::Change edit{*state_, key, &change, {options.if_version, options.fence}};
  return Update{*state_, edit, options}.run("update");
}

Updated Table::adjust(const RowKey& key, std::string_view column, std::int64_t by,
                      const AdjustOptions& options) const {
  const rows::Change::Adjustment adjustment{state_->names().position_of(column), by, options.min,
                                            options.max};
  const rows::Change change{*state_, key, adjustment, {options.if_version, options.fence}};
  return Update{*state_, change, options}.run("adjust");
}

const std::string& Table::name() const { return state_->name(); }

bool Table::shares_writes(std::string_view column) const {
  const std::size_t at = state_->names().position_of(column);
  const sql::Column& definition = state_->column(at);
  return state_->merges(at) &&
         (definition.keeps(0) || definition.keeps(false) || definition.keeps(""));
}

}  // namespace holdfast
