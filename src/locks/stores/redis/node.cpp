#include "locks/stores/redis/node.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/text.hpp"
#include "locks/stores/redis/script.hpp"

namespace holdfast::locks::redis {
namespace {

using namespace std::chrono_literals;
using core::Clock;
using core::TimePoint;

// Below the connect bound, so that a request whose reply is lost can be sent again in time.
constexpr auto reply_timeout = 3s;

// Holders must be back well within a restarted server's grace.
core::Backoff new_backoff() { return {5ms, 500ms}; }

std::int64_t info_number(std::string_view info, std::string_view name) {
  return core::parse_number<std::int64_t>(info_field(info, name)).value_or(0);
}

// The server subtracts whole seconds of its clock, so its own figure runs up to 1 s ahead.
std::chrono::microseconds least_uptime(std::string_view info) {
  const std::chrono::seconds reported{info_number(info, "uptime_in_seconds")};
  const std::chrono::microseconds fraction{info_number(info, "server_time_usec") % 1'000'000};
  return std::max(reported - 1s + fraction, 0us);
}

int online_replicas(std::string_view info) {
  const auto online = [](std::string_view line) {
    return line.find(",state=online") != std::string_view::npos;
  };
  return static_cast<int>(std::ranges::count_if(core::split(info, '\n'), online));
}

}  // namespace

Node::Node(const Shared& shared, core::Endpoint endpoint)
    : shared_{shared}, endpoint_{std::move(endpoint)}, backoff_{new_backoff()} {}

std::string Node::excuse() const {
  const std::string text = trouble_ ? trouble_->problem.text : no_answer;
  const Settings& settings = shared_.settings;
  if (settings.shape == Settings::Shape::single || endpoint_.host.empty()) {
    return fmt::format("{}: {}", settings.display, text);
  }
  return fmt::format("{}, at {}: {}", settings.display, printable(endpoint_.text()), text);
}

void Node::hurry() {
  if (commands_ || endpoint_.host.empty()) return;
  connect_at_ = Clock::now();
  shared_.loop.tick_by(connect_at_);
}

void Node::tick(TimePoint now) {
  if (!commands_) {
    if (now >= connect_at_) connect(now);
    return;
  }
  const auto timeout = ready() ? reply_timeout : core::connect_timeout;
  for (const Link* link : {commands_.get(), wakeups_.get()}) {
    if (const TimePoint since = link->silent_since(); since <= now - timeout) {
      complain({no_answer}, since);
      return fail({no_answer});
    }
  }
  if (ready() && now >= beat_at_) beat(now);
}

void Node::connect(TimePoint now) {
  const Settings& settings = shared_.settings;
  const auto failed = [this](const Problem& problem) { fail(problem); };
  attempted_ = now;

  Commands greeting;
  greeting.add_login(settings.login);
  Commands subscription = greeting;
  if (settings.database != 0) greeting.add({"SELECT", std::to_string(settings.database)});
  greeting.add({"INFO"});
  greeting.add({"SCRIPT", "LOAD", locks_script()});
  greeting.add({"EVAL", probe_script(), "0", shared_.layout.own_keys(0) + "fence",
                settings.cluster() ? "1" : "0"});
  commands_ = std::make_unique<Link>(shared_.loop, endpoint_, Link::Events{failed});
  commands_->send(greeting, [this](Replies replies) {
    if (!replies.empty()) greeted(read_greeting(replies));
  });

  subscription.add({"SUBSCRIBE", shared_.layout.channel()});
  wakeups_ = std::make_unique<Link>(shared_.loop, endpoint_,
                                    Link::Events{failed, [this](Reply news) { hear(news); }});
  wakeups_->send(subscription, [this](Replies replies) {
    if (!replies[1].is_error()) return greeted(std::nullopt);
    greeted(replies[0].is_error() ? explain_login(replies[0].text()) : explain(replies[1].text()));
  });
}

void Node::greeted(const std::optional<Problem>& problem) {
  if (problem) return fail(*problem);
  ++greetings_;
  if (!ready()) return;
  beat_at_ = Clock::now() + 1s;
  review_trouble();
  shared_.listener.connected(*this);
}

std::optional<Problem> Node::read_greeting(Replies replies) {
  const Replies last = replies.last(3);
  const Reply info = last[0];
  const Reply script = last[1];
  const Reply probe = last[2];
  if (std::optional<Problem> problem = read_identity(info.text())) return problem;
  if (replies[0].is_error()) return explain_login(replies[0].text());
  if (shared_.settings.database != 0 && replies[1].is_error()) return explain(replies[1].text());
  if (script.is_error()) return explain(script.text());
  if (probe.is_error()) return explain(probe.text());
  if (!probe.is_integer()) return explain(fmt::format("NOPERM {}", probe.text()));
  script_id_ = script.text();
  sharded_ = shared_.settings.cluster() && probe.integer() >= 7;
  return read_health(info, info);
}

std::optional<Problem> Node::read_identity(std::string_view info) {
  const Settings& settings = shared_.settings;
  const std::string_view run_id = info_field(info, "run_id");
  if (run_id.empty()) return std::nullopt;
  if (!info_field(info, "sentinel_masters").empty()) {
    return Problem{"it is a Sentinel; use redis+sentinel://HOST:PORT/NAME", true};
  }
  if (info_number(info, "cluster_enabled") == 1 && !settings.cluster()) {
    return Problem{"it is part of a cluster; use redis+cluster://", true};
  }
  if (run_id == run_id_) return std::nullopt;

  const auto grace_left = settings.restart_grace.chrono() - least_uptime(info);
  if (info_number(info, "loading") == 1) {
    if (!run_id_.empty() && grace_left < 2s) shared_.listener.forgot(*this);
    return explain("LOADING it is reading its data from disk");
  }
  run_id_ = run_id;
  opens_at_ = grace_left > 0s ? Clock::now() + grace_left : TimePoint{};
  return std::nullopt;
}

std::optional<Problem> Node::read_health(Reply memory, Reply replication) {
  const Settings& settings = shared_.settings;
  if (memory.is_error() && !explain(memory.text()).lasting) return explain(memory.text());
  if (info_field(replication.text(), "role").empty() ||
      info_field(memory.text(), "maxmemory_policy").empty()) {
    replicas_ = settings.min_replicas;
    if (!settings.needs_info) return std::nullopt;
    return Problem{
        "it denies INFO, which shows whether it can forget a lock; allow INFO, or do without the "
        "defences by ?allow_eviction=true&restart_grace=0&min_replicas=N",
        true};
  }
  if (info_field(replication.text(), "role") != "master") {
    return Problem{"it is a replica, and locks need the primary"};
  }
  const std::string_view policy = info_field(memory.text(), "maxmemory_policy");
  if (!settings.allow_eviction && policy != "noeviction" &&
      info_field(memory.text(), "maxmemory") != "0") {
    return Problem{fmt::format("it may evict a held lock (maxmemory-policy {}); set the policy to "
                               "noeviction, or accept the risk by ?allow_eviction=true",
                               printable(policy)),
                   true};
  }
  const int online = online_replicas(replication.text());
  if (online < replicas_ && settings.shape == Settings::Shape::sentinel) {
    // The missing replica may have been promoted. Give the Sentinels time to say so.
    opens_at_ = std::max(opens_at_, core::after(Clock::now(), settings.restart_grace));
  }
  replicas_ = online;
  return std::nullopt;
}

bool Node::has_enough_replicas() const { return replicas_ >= shared_.settings.min_replicas; }

void Node::review_trouble() {
  if (!has_enough_replicas()) {
    complain(
        {fmt::format("it has {} of the {} replicas that must confirm a lock; bring one back, "
                     "or lower ?min_replicas=",
                     replicas_, shared_.settings.min_replicas)});
  } else if (Clock::now() >= refused_until_) {
    trouble_.reset();
  }
}

void Node::beat(TimePoint now) {
  beat_at_ = core::never;
  Commands ping;
  ping.add({"PING"});
  wakeups_->send(ping);
  Commands questions;
  questions.add({"INFO", "memory"});
  questions.add({"INFO", "replication"});
  commands_->send(questions, [this, now](Replies replies) {
    if (replies.empty()) return;
    if (const auto problem = read_health(replies[0], replies[1])) return fail(*problem);
    review_trouble();
    backoff_ = new_backoff();
    beat_at_ = now + (trouble_ ? 200ms : 1000ms);
  });
}

void Node::fail(const Problem& problem) {
  complain(problem);
  // A server that has never been of use is not troubled with a wrong password again and again.
  const bool futile = problem.lasting && beat_at_ == TimePoint{};
  connect_at_ = futile ? core::never : core::after(Clock::now(), backoff_.next());
  shared_.loop.tick_by(connect_at_);
  disconnect();
}

void Node::disconnect() {
  greetings_ = 0;
  watchers_.clear();
  wakeups_.reset();
  if (const std::unique_ptr<Link> link = std::move(commands_)) link->abandon();
}

void Node::complain(Problem problem, TimePoint since) {
  const TimePoint now = Clock::now();
  trouble_ = {std::move(problem), trouble_ ? trouble_->since : since, now};
  shared_.loop.tick_by(now);
}

void Node::refused(Problem problem) {
  const TimePoint now = Clock::now();
  if (!trouble_ && beat_at_ != core::never) beat_at_ = now;
  complain(std::move(problem));
  refused_until_ = now + 30s;
}

void Node::succeeded() {
  refused_until_ = {};
  if (trouble_) review_trouble();
}

void Node::send(const Commands& commands, Link::Handler handler) {
  commands_->send(commands, std::move(handler));
}

void Node::reload_script() {
  if (std::exchange(reloading_, true)) return;
  Commands load;
  load.add({"SCRIPT", "LOAD", locks_script()});
  commands_->send(load, [this](Replies replies) {
    reloading_ = false;
    if (!replies.empty() && replies[0].is_error()) fail(explain(replies[0].text()));
  });
}

void Node::watch(const std::string& stem, Ticket ticket) {
  const auto [found, first] = watchers_.try_emplace(stem);
  found->second.insert(ticket);
  if (first) subscribe("SUBSCRIBE", stem);
}

void Node::unwatch(const std::string& stem, Ticket ticket) {
  const auto found = watchers_.find(stem);
  if (found == watchers_.end() || found->second.erase(ticket) == 0) return;
  if (!found->second.empty()) return;
  watchers_.erase(found);
  subscribe("UNSUBSCRIBE", stem);
}

// On a cluster, Redisson uses sharded or plain channels, depending on its version.
void Node::subscribe(std::string_view command, const std::string& stem) {
  const auto channel = [&](std::size_t i) { return std::string{watched_channels[i]} + stem; };
  Commands commands;
  commands.add({command, channel(0), channel(1), channel(2)});
  if (sharded_) commands.add({fmt::format("S{}", command), channel(0), channel(1), channel(2)});
  wakeups_->send(commands);
}

void Node::hear(Reply message) {
  const std::string_view kind = message[0].text();
  const std::string_view channel = message[1].text();
  if (kind == "message" && channel.starts_with("holdfast_client:")) {
    return shared_.listener.woken(*this, core::parse_number<Ticket>(message[2].text()).value_or(0));
  }
  const bool listening =
      (kind == "subscribe" || kind == "ssubscribe") && channel.starts_with(watched_channels.back());
  if (!listening && !kind.ends_with("message")) return;
  const auto found = watchers_.find(core::split_once(channel, ':').second);
  if (found == watchers_.end()) return;
  for (const Ticket ticket : found->second) shared_.listener.woken(*this, ticket);
}

}  // namespace holdfast::locks::redis
