// The transfer thread of an Http. It starts what the scheduler admits, and hands each outcome to
// its call. No user code runs on it, and it does no I/O under the hub's mutex.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "fanout/call.hpp"
#include "fanout/crew.hpp"
#include "fanout/transfer.hpp"

namespace holdfast::fanout {

class HttpCall;

/// A transfer, with what the client keeps on it.
struct Flight : Transfer {
  Flight(HttpCall& its_call, detail::HttpItem& its_item, const HttpOptions& options)
      : Transfer{*its_item.request, options}, call{its_call}, item{its_item} {}

  HttpCall& call;
  detail::HttpItem& item;
  bool holds_slot = true;  // false from a pause until it is admitted again
  std::list<Flight>::iterator place;
  std::optional<std::multimap<core::TimePoint, Flight*>::iterator> timer;
};

class Client {
 public:
  explicit Client(HttpOptions options);

  Hub& hub() { return hub_; }

  /// Starts the threads that a call will need, or throws.
  void prepare(bool in_background);
  /// Cancels the background calls, waits for them, and ends the threads.
  void shut_down();

  // The rest is called under the hub's mutex.

  /// Has the transfer thread look at the scheduler and the deadlines again.
  void wake();
  /// Has it close the transfers of the calls that have been halted.
  void sweep();
  /// Runs `job` on a thread where user code may run.
  void post(std::function<void()> job) {
    if (!closing_) crew_->post(std::move(job));  // else shut_down() attends to the calls
  }
  /// Keeps a background call alive until it is disowned.
  void adopt(std::shared_ptr<HttpCall> call) { background_.insert(std::move(call)); }
  void disown(const std::shared_ptr<HttpCall>& call);

 private:
  void loop();
  void confer(Lock& lock);
  void admit();
  void take(Flight& flight, Transfer::Step step);
  void cut(Flight& flight);
  void fire_timers(core::TimePoint now);
  void set_timer(Flight& flight, core::TimePoint time);

  const HttpOptions options_;
  Hub hub_;
  bool awake_ = true;
  bool sweep_due_ = false;
  bool closing_ = false;
  std::set<std::shared_ptr<HttpCall>> background_;
  std::optional<Crew> crew_;
  std::thread thread_;

  // The transfer thread's own. The vectors carry work across the edge of the mutex.
  std::unique_ptr<Transport> transport_;
  std::list<Flight> flights_;
  std::multimap<core::TimePoint, Flight*> timers_;
  std::vector<Flight*> ended_;
  std::vector<Flight*> paused_;
  std::vector<Flight*> rested_;
  std::vector<Flight*> admitted_;
  std::vector<Flight*> resumed_;
  std::vector<Flight*> doomed_;
};

}  // namespace holdfast::fanout
