#include "locks/stores/zookeeper/inspect.hpp"

#include <algorithm>

#include <holdfast/errors.hpp>

namespace holdfast::locks::zk {
namespace {

using namespace std::chrono_literals;

// Shared with the handlers, which may outlast a caller that has given up.
struct Round {
  std::condition_variable done;
  std::vector<Reply> replies;
  std::size_t in_flight = 0;
};

// Repeats each op until it is answered.
std::vector<Reply> ask_at_once(Session& session, std::span<const Op> ops) {
  const core::TimePoint deadline = core::Clock::now() + core::connect_timeout;
  const auto round = std::make_shared<Round>();
  round->replies.resize(ops.size());
  const auto answered = [&] {
    return std::ranges::count(round->replies, Code::interrupted, &Reply::code) == 0;
  };
  std::unique_lock lock{session.mutex()};

  do {
    if (session.login_refused()) throw ConfigError{session.outage()};
    if (session.unreachable() || core::Clock::now() >= deadline)
      throw Unavailable{session.outage()};
    if (!session.connected() || round->in_flight > 0) continue;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      if (round->replies[i].code != Code::interrupted) continue;
      ++round->in_flight;
      session.send(ops[i], [round, i](const Reply& reply) {
        round->replies[i] = reply;
        if (--round->in_flight == 0) round->done.notify_one();
      });
    }
  } while (!round->done.wait_for(lock, session.connected() ? 50ms : 2ms, answered));
  return std::move(round->replies);
}

std::vector<Reply> ask(Session& session, std::span<const Op> ops) {
  constexpr std::size_t at_once = 500;
  std::vector<Reply> replies;
  for (std::size_t first = 0; first < ops.size(); first += at_once) {
    std::ranges::move(
        ask_at_once(session, ops.subspan(first, std::min(at_once, ops.size() - first))),
        std::back_inserter(replies));
  }
  return replies;
}

// A node that has gone meanwhile is no failure.
std::vector<Reply> ask_or_throw(Session& session, std::span<const Op> ops) {
  std::vector<Reply> replies = ask(session, ops);
  for (std::size_t i = 0; i < ops.size(); ++i) {
    if (replies[i].code != Code::ok && replies[i].code != Code::no_node) {
      throw ConfigError{session.refusal(ops[i].path, replies[i])};
    }
  }
  return replies;
}

// After a write, this client's server is as new as the leader. Gives the session's id.
std::uint64_t catch_up(Session& session) {
  const Op barrier{Op::Type::check, "/"};
  ask(session, {&barrier, 1});
  const std::scoped_lock lock{session.mutex()};
  return session.id();
}

std::vector<std::string> children(Session& session, std::string path) {
  const Op op{Op::Type::children, std::move(path)};
  return std::move(ask_or_throw(session, {&op, 1}).front().names);
}

// The pools or the keys in `folder`, or only the one that is `wanted`.
std::vector<std::string> names_in(Session& session, std::string folder, std::string_view wanted) {
  if (!wanted.empty()) return {std::string{wanted}};
  std::vector<std::string> names;
  for (const std::string& child : children(session, std::move(folder))) {
    if (auto name = decode_name(child)) names.push_back(std::move(*name));
  }
  std::ranges::sort(names);
  return names;
}

void describe(LockInfo& info, const Reply& node) {
  Details details = Details::parse(node.data);
  info.host = std::move(details.host);
  info.pid = details.pid;
  info.label = std::move(details.label);
  if (node.code == Code::ok) info.since = std::chrono::system_clock::time_point{node.ctime};
  if (details.pid && info.state == LockInfo::State::held) {
    info.fence = details.number.value_or(node.czxid) << fence_shift;
  }
}

void list_pool(Session& session, std::uint64_t own, const std::string& pool, std::string_view key,
               std::vector<LockInfo>& locks) {
  const std::string& base = session.settings().base;
  const std::vector<std::string> keys = names_in(session, base + '/' + pool, key);
  std::vector<Op> listings;
  listings.reserve(keys.size());
  for (const std::string& each : keys) {
    listings.push_back({Op::Type::children, base + folder_of(pool, each)});
  }
  const std::vector<Reply> listed = ask_or_throw(session, listings);

  std::vector<LockInfo> found;
  std::vector<Op> reads;
  for (std::size_t k = 0; k < keys.size(); ++k) {
    const Queue queue{listed[k].names};
    for (std::size_t i = 0; i < queue.nodes.size(); ++i) {
      if (queue.nodes[i].session == own) continue;
      const auto [mode, permits] = queue.places[i];
      found.push_back({pool, keys[k],
                       queue.holds(i) ? LockInfo::State::held : LockInfo::State::waiting, mode,
                       permits > 0 ? std::optional{permits} : std::nullopt});
      reads.push_back({Op::Type::read, listings[k].path + '/' + queue.nodes[i].text()});
    }
  }
  const std::vector<Reply> nodes = ask(session, reads);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (nodes[i].code == Code::no_node) continue;
    describe(found[i], nodes[i]);
    locks.push_back(std::move(found[i]));
  }
}

// A holder that downgrades meanwhile gets a node of another name.
void remove_holders(Session& session, const std::string& folder, std::vector<NodeName> holders) {
  while (!holders.empty()) {
    std::vector<Op> removals;
    removals.reserve(holders.size());
    for (const NodeName& node : holders) {
      removals.push_back({Op::Type::remove, folder + '/' + node.text()});
    }
    const std::vector<Reply> replies = ask_or_throw(session, removals);
    if (std::ranges::count(replies, Code::no_node, &Reply::code) == 0) return;
    const Queue queue{children(session, folder)};
    std::vector<NodeName> renamed;
    for (std::size_t i = 0; i < holders.size(); ++i) {
      if (replies[i].code != Code::no_node) continue;
      const auto at = queue.find(holders[i].session, holders[i].ticket);
      if (at) renamed.push_back(queue.nodes[*at]);
    }
    holders = std::move(renamed);
  }
}

}  // namespace

std::vector<LockInfo> list_locks(Session& session, const Filter& filter) {
  const std::uint64_t own = catch_up(session);
  std::vector<LockInfo> locks;
  for (const std::string& pool : names_in(session, session.settings().base, filter.pool)) {
    if (decode_name(pool) == pool) list_pool(session, own, pool, filter.key, locks);
  }
  return locks;
}

std::vector<NodeName> break_lock(Session& session, std::string_view pool, std::string_view key) {
  catch_up(session);
  const std::string folder = session.settings().base + folder_of(pool, key);
  const Queue queue{children(session, folder)};
  std::vector<NodeName> holders;
  std::vector<Op> bells;
  for (std::size_t i = 0; i < queue.nodes.size() && queue.holds(i); ++i) {
    const NodeName& node = holders.emplace_back(queue.nodes[i]);
    bells.push_back({Op::Type::create, bell_of(folder, node.ticket)});
    bells.push_back({Op::Type::remove, bell_of(folder, node.ticket)});
  }
  remove_holders(session, folder, holders);
  ask(session, bells);
  return holders;
}

}  // namespace holdfast::locks::zk
