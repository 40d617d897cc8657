#include "locks/stores/redis/node.hpp"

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

}  // namespace

Node::Node(const Shared& shared, core::Endpoint endpoint)
    : shared_{shared},
      endpoint_{std::move(endpoint)},
      backoff_{new_backoff()},
      defences_{shared.settings, [this] { shared_.listener.forgot(*this); }} {}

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
  Commands listening = greeting;
  if (settings.database != 0) greeting.add({"SELECT", std::to_string(settings.database)});
  greeting.add({"INFO"});
  greeting.add({"SCRIPT", "LOAD", locks_script()});
  greeting.add({"EVAL", probe_script(), "0", shared_.layout.own_keys(0) + "fence",
                settings.cluster() ? "1" : "0"});
  commands_ = std::make_unique<Link>(shared_.loop, endpoint_, Link::Events{failed});
  commands_->send(greeting, [this](Replies replies) {
    if (!replies.empty()) greeted(read_greeting(replies));
  });

  listening.add({"SUBSCRIBE", shared_.layout.channel()});
  wakeups_ = std::make_unique<Link>(shared_.loop, endpoint_,
                                    Link::Events{failed, [this](Reply news) { hear(news); }});
  wakeups_->send(listening, [this](Replies replies) {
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
  if (std::optional<Problem> problem = defences_.read_identity(info.text())) return problem;
  if (replies[0].is_error()) return explain_login(replies[0].text());
  if (shared_.settings.database != 0 && replies[1].is_error()) return explain(replies[1].text());
  if (script.is_error()) return explain(script.text());
  if (probe.is_error()) return explain(probe.text());
  if (!probe.is_integer()) return explain(fmt::format("NOPERM {}", probe.text()));
  script_id_ = script.text();
  sharded_ = shared_.settings.cluster() && probe.integer() >= 7;
  return defences_.read_health(info, info);
}

void Node::review_trouble() {
  if (!defences_.has_enough_replicas()) {
    complain(
        {fmt::format("it has {} of the {} replicas that must confirm a lock; bring one back, "
                     "or lower ?min_replicas=",
                     defences_.replicas(), shared_.settings.min_replicas)});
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
    if (const auto problem = defences_.read_health(replies[0], replies[1])) return fail(*problem);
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
  watchers_ = {};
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
  if (watchers_.add(stem, ticket)) wakeups_->send(subscription("SUBSCRIBE", stem, sharded_));
}

void Node::unwatch(const std::string& stem, Ticket ticket) {
  if (watchers_.remove(stem, ticket)) wakeups_->send(subscription("UNSUBSCRIBE", stem, sharded_));
}

void Node::hear(Reply message) {
  for (const Ticket ticket : watchers_.woken_by(message)) shared_.listener.woken(*this, ticket);
}

}  // namespace holdfast::locks::redis
