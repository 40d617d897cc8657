// The file store's thread: it brings each ticket's record into line with what the gate wants.
#include <algorithm>
#include <future>
#include <set>
#include <unordered_map>

#include <poll.h>
#include <sys/eventfd.h>

#include <holdfast/errors.hpp>

#include "core/text.hpp"
#include "locks/stores/file/session.hpp"

namespace holdfast::locks::file {
namespace {

using namespace std::chrono_literals;
using Kind = Answer::Kind;

struct Entry {
  enum class State : unsigned char { asked, queued, held, over };

  std::string pool;
  std::string key;
  std::string label;
  Terms terms;
  bool queue = true;
  State state = State::asked;
  bool to_downgrade = false;
  bool to_drop = false;
  core::TimePoint look_again = core::never;
  core::TimePoint stuck_since = core::never;
};

class FileStore final : public Store {
 public:
  FileStore(std::string path, StoreContext context)
      : path_{std::move(path)}, context_{std::move(context)} {
    if (!doorbell_) throw Unavailable{"cannot open the file store: " + core::error_text(errno)};
  }

  ~FileStore() override {
    if (!thread_.joinable()) return;
    post([this] { stopping_ = true; });
    thread_.join();
  }

  void start() override {
    thread_ = core::start_thread("holdfast-files", [this] { serve(); });
  }

  void request(Ticket ticket, const Claim& claim) override {
    post([this, ticket,
          entry = Entry{std::string{claim.pool}, std::string{claim.key}, std::string{claim.label},
                        claim.terms, claim.queue}]() mutable {
      entries_.emplace(ticket, std::move(entry));
      look(ticket);
    });
  }

  void renew(Ticket ticket) override {
    post([this, ticket] { look(ticket); });
  }

  void downgrade(Ticket ticket) override { want(ticket, &Entry::to_downgrade); }
  void drop(Ticket ticket) override { want(ticket, &Entry::to_drop); }

  std::vector<LockInfo> list(const Filter& filter) override {
    return file::list(Folder{path_}, filter, on_own_thread([&] { return id(); }));
  }

  bool force_release(std::string_view pool, std::string_view key) override {
    const core::Wait wait{core::Clock::now() + core::connect_timeout};
    do {
      if (const auto broken = on_own_thread([&] { return try_break(pool, key); })) return *broken;
    } while (wait.sleep(200us));
    throw Unavailable{stuck_reason(QueueFile::name_for(pool, key))};
  }

  int presence_descriptor() override {
    return on_own_thread([&] { return session().presence().descriptor(); });
  }

 private:
  void post(std::function<void()> job) {
    const std::scoped_lock lock{mutex_};
    if (jobs_.empty()) eventfd_write(doorbell_.get(), 1);
    jobs_.push_back(std::move(job));
  }

  template <class Job>
  std::invoke_result_t<Job> on_own_thread(Job job) {
    const auto task = std::make_shared<std::packaged_task<std::invoke_result_t<Job>()>>(job);
    auto result = task->get_future();
    post([task] { (*task)(); });
    return result.get();
  }

  void want(Ticket ticket, bool Entry::* wish) {
    post([this, ticket, wish] {
      entries_.at(ticket).*wish = true;
      look(ticket);
    });
  }

  void serve() {
    while (!stopping_) {
      const std::vector<Ticket> due = sleep();
      std::unique_lock lock{mutex_};
      const std::vector<std::function<void()>> jobs = std::exchange(jobs_, {});
      lock.unlock();
      if (session_ && !session_->intact()) start_afresh();
      for (const auto& job : jobs) job();
      for (const Ticket ticket : due) look(ticket);
    }
  }

  // Until a job, a call, a death or an alarm. Gives the tickets to look at.
  std::vector<Ticket> sleep() {
    std::vector<pollfd> polled{{doorbell_.get(), POLLIN, 0},
                               {session_ ? session_->presence().descriptor() : -1, POLLIN, 0}};
    for (const auto& [line, tickets] : watchers_) polled.push_back({line->get(), 0, 0});
    const core::TimePoint alarm = alarms_.empty() ? core::never : alarms_.begin()->first;
    const auto left = Duration{alarm - core::Clock::now()}.chrono();
    const timespec timeout{left / 1s, (left % 1s).count()};
    ppoll(polled.data(), polled.size(), &timeout, nullptr);

    std::vector<Ticket> due;
    if (eventfd_t rings = 0; polled[0].revents != 0) eventfd_read(doorbell_.get(), &rings);
    if (polled[1].revents != 0) {
      const auto called = session_->presence().take_calls();
      due = called ? *called : all_tickets();
    }
    for (std::size_t i = 2; const auto& [line, tickets] : watchers_) {
      if (polled[i++].revents != 0) due.insert(due.end(), tickets.begin(), tickets.end());
    }
    const core::TimePoint now = core::Clock::now();
    for (auto next = alarms_.begin(); next != alarms_.end() && next->first <= now; ++next) {
      due.push_back(next->second);
    }
    return due;
  }

  [[nodiscard]] std::vector<Ticket> all_tickets() const {
    std::vector<Ticket> tickets;
    tickets.reserve(entries_.size());
    for (const auto& [ticket, entry] : entries_) tickets.push_back(ticket);
    return tickets;
  }

  // In a new session no ticket has a record: holders learn of their loss, and waiters queue again.
  void start_afresh() {
    const std::unique_ptr<Session> closed_once_holders_know = std::move(session_);
    for (const Ticket ticket : all_tickets()) look(ticket);
  }

  Session& session() {
    if (!session_) session_ = std::make_unique<Session>(path_, context_);
    return *session_;
  }

  ClientId id() { return session().presence().id(); }

  void look(Ticket ticket) {
    const auto found = entries_.find(ticket);
    if (found == entries_.end()) return;
    Entry& entry = found->second;
    if (entry.state == Entry::State::over && !entry.to_drop) return;
    wait_for(ticket, entry, {}, core::never);
    std::optional<Answer> answer;
    try {
      answer = entry.state == Entry::State::over ? Answer{} : update(ticket, entry);
    } catch (const ConfigError& error) {
      answer = fail(ticket, entry, Kind::misconfigured, error.what());
    } catch (const Unavailable& error) {
      answer = fail(ticket, entry, Kind::unavailable, error.what());
    }
    if (!answer) return;
    if (entry.to_drop && entry.state == Entry::State::over) entries_.erase(found);
    answer->ticket = ticket;
    context_.answer(*answer);
  }

  std::optional<Answer> update(Ticket ticket, Entry& entry) {
    const std::string name = QueueFile::name_for(entry.pool, entry.key);
    QueueFile queue{session().folder(), name};
    if (!queue.locked()) {
      const core::TimePoint now = core::Clock::now();
      entry.stuck_since = std::min(entry.stuck_since, now);
      if (now - entry.stuck_since >= core::connect_timeout) throw Unavailable{stuck_reason(name)};
      wait_for(ticket, entry, {}, now + 20us + (now - entry.stuck_since) / 4);
      return std::nullopt;
    }
    entry.stuck_since = core::never;
    queue.select(entry.pool, entry.key);
    if (entry.state != Entry::State::held && !entry.to_drop) return try_turn(queue, ticket, entry);

    const std::optional<std::size_t> position = queue.find(id(), ticket);
    if (!position || entry.to_drop) {
      if (position) queue.erase(*position);
      const bool was_held = std::exchange(entry.state, Entry::State::over) == Entry::State::held;
      return was_held && !position ? Answer{.kind = Kind::lost, .reason = broken_reason} : Answer{};
    }
    if (entry.to_downgrade) {
      queue.make_reader(*position);
      entry.to_downgrade = false;
      return Answer{.kind = Kind::downgraded};
    }
    if (!entry.terms.renew) return std::nullopt;
    return Answer{.kind = Kind::extended, .since = core::Clock::now(), .length = forever};
  }

  Answer try_turn(QueueFile& queue, Ticket ticket, Entry& entry) {
    const Standing standing = session_->try_turn(
        queue, ticket, {entry.pool, entry.key, entry.label, entry.terms, entry.queue});
    const Kind kind = standing.answer.kind;
    entry.state = kind == Kind::granted  ? Entry::State::held
                  : kind == Kind::queued ? Entry::State::queued
                                         : Entry::State::over;
    wait_for(ticket, entry, standing.watched, standing.look_again);
    return standing.answer;
  }

  // A first request fails. Anything later is tried again, for its record may still be there.
  Answer fail(Ticket ticket, Entry& entry, Kind kind, const char* reason) {
    if (entry.state == Entry::State::asked) {
      entry.state = Entry::State::over;
      if (!entry.to_drop) return {.kind = kind, .reason = reason};
    } else if (entry.state == Entry::State::held && !session_) {
      entry.state = Entry::State::over;
      return {.kind = Kind::lost, .reason = broken_reason};
    } else {
      wait_for(ticket, entry, {}, core::Clock::now() + 250ms);
    }
    return {.kind = Kind::stalled, .reason = reason};
  }

  void wait_for(Ticket ticket, Entry& entry, const std::vector<Line>& lines, core::TimePoint time) {
    if (entry.look_again != core::never) {
      alarms_.erase({entry.look_again, ticket});
      for (auto& [line, tickets] : watchers_) tickets.erase(ticket);
      std::erase_if(watchers_, [](const auto& watched) { return watched.second.empty(); });
    }
    entry.look_again = time;
    if (time != core::never) alarms_.emplace(time, ticket);
    for (const Line& line : lines) watchers_[line].insert(ticket);
  }

  std::optional<bool> try_break(std::string_view pool, std::string_view key) {
    std::vector<Record> holders;
    {
      QueueFile queue{session().folder(), QueueFile::name_for(pool, key)};
      if (!queue.locked()) return std::nullopt;
      queue.select(pool, key);
      holders = session_->evict_holders(queue);
    }
    for (const Record& record : holders) {
      if (record.client != id()) continue;
      context_.answer({.ticket = record.ticket, .kind = Kind::lost, .reason = broken_reason});
    }
    return !holders.empty();
  }

  const std::string path_;
  const StoreContext context_;
  const core::Descriptor doorbell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex_;
  std::vector<std::function<void()>> jobs_;
  std::thread thread_;

  // For the thread alone.
  bool stopping_ = false;
  std::unique_ptr<Session> session_;
  std::unordered_map<Ticket, Entry> entries_;
  std::set<std::pair<core::TimePoint, Ticket>> alarms_;
  std::map<Line, std::set<Ticket>> watchers_;
};

}  // namespace
}  // namespace holdfast::locks::file

std::unique_ptr<holdfast::locks::Store> holdfast::locks::open_file_store(core::Url url,
                                                                         StoreContext context) {
  if (!url.hosts.empty() || !url.path.starts_with('/')) {
    url.fail("write it as file:///DIR, with three slashes and the folder's full path");
  }
  url.reject_unknown();
  return std::make_unique<file::FileStore>(std::move(url.path), std::move(context));
}
