#include "fanout/client.hpp"

#include <algorithm>
#include <utility>

#include "core/process.hpp"
#include "fanout/http_call.hpp"

namespace holdfast::fanout {
namespace {

std::unique_ptr<Transport> make_transport([[maybe_unused]] const HttpOptions& options) {
#ifdef HOLDFAST_WITH_CURL
  return make_curl_transport(options);
#else
  throw ConfigError{
      "this holdfast was built without HTTP; install libcurl 7.87 or later, and build it with "
      "-DHOLDFAST_WITH_CURL=ON"};
#endif
}

}  // namespace

Client::Client(HttpOptions options)
    : options_{std::move(options)}, hub_{options_.limit}, transport_{make_transport(options_)} {}

void Client::prepare(bool in_background) {
  const std::scoped_lock lock{hub_.mutex};
  if (closing_) throw Cancelled{"the fan-out was cancelled, because its Http is being destroyed"};
  if (!thread_.joinable()) thread_ = core::start_thread("hf-http", [this] { loop(); });
  if (!in_background) return;
  if (!crew_) crew_.emplace("hf-callbacks", static_cast<std::size_t>(std::max(options_.limit, 4)));
  crew_->prepare();
}

void Client::shut_down() {
  Lock lock{hub_.mutex};
  closing_ = true;
  for (const auto& call : background_) {
    call->halt(lock, std::make_exception_ptr(
                         Cancelled{"the fan-out was cancelled, because its Http was destroyed"}));
  }
  while (!background_.empty()) {
    // This thread may be the only one of the crew, so it does the work itself.
    std::shared_ptr<HttpCall> call = *background_.begin();
    call->wait(lock);
    background_.erase(call);
    unlocked(lock, [&] { call.reset(); });
  }
  wake();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
  crew_.reset();
  transport_.reset();
}

void Client::disown(const std::shared_ptr<HttpCall>& call) { background_.erase(call); }

void Client::wake() {
  if (!std::exchange(awake_, true)) transport_->wake();
}

void Client::sweep() {
  sweep_due_ = true;
  wake();
}

void Client::loop() {
  std::vector<Exchange*> replied;
  for (;;) {
    Lock lock{hub_.mutex};
    awake_ = true;
    const core::TimePoint call_deadline = hub_.expire(lock);
    confer(lock);
    if (closing_ && background_.empty() && flights_.empty()) return;
    awake_ = false;
    lock.unlock();

    core::TimePoint now = core::Clock::now();
    for (Flight* flight : doomed_) cut(*flight);
    for (Flight* flight : admitted_) take(*flight, flight->start(now));
    for (Flight* flight : resumed_) take(*flight, flight->resume(now));
    for (auto* list : {&doomed_, &admitted_, &resumed_}) list->clear();
    if (!ended_.empty()) continue;

    transport_->poll(
        std::min(call_deadline, timers_.empty() ? core::never : timers_.begin()->first), replied);
    now = core::Clock::now();
    for (Exchange* exchange : replied) {
      auto& flight = static_cast<Flight&>(*exchange);
      take(flight, flight.replied(now, flight.call.deadline()));
    }
    replied.clear();
    fire_timers(now);
  }
}

// Outcomes come before admissions, so that nothing starts after a failure.
void Client::confer(Lock& lock) {
  const auto release_slot = [&](Flight& flight) {
    if (std::exchange(flight.holds_slot, false)) hub_.scheduler.release(flight.call);
  };
  for (Flight* flight : paused_) release_slot(*flight);
  for (Flight* flight : rested_) flight->call.queue_again(*flight);
  for (Flight* flight : ended_) {
    release_slot(*flight);
    flight->item.status = flight->status();
    if (!flight->error) flight->item.response = std::move(flight->reply.response);
    flight->call.receive(lock, *flight);
    flights_.erase(flight->place);
  }
  for (auto* list : {&paused_, &rested_, &ended_}) list->clear();

  if (std::exchange(sweep_due_, false)) {
    for (Flight& flight : flights_) {
      if (flight.call.halted()) doomed_.push_back(&flight);
    }
  }
  admit();
}

void Client::admit() {
  while (auto* const share = hub_.scheduler.next()) {
    auto& call = static_cast<HttpCall&>(*share);
    hub_.scheduler.grant(call);
    if (Flight* const flight = call.take_rested()) {
      flight->holds_slot = true;
      resumed_.push_back(flight);
    } else {
      flights_.emplace_front(call, static_cast<detail::HttpItem&>(call.start()), options_);
      flights_.front().place = flights_.begin();
      admitted_.push_back(&flights_.front());
    }
  }
}

void Client::take(Flight& flight, Transfer::Step step) {
  switch (step) {
    case Transfer::Step::send:
      try {
        transport_->begin(flight);
        set_timer(flight, flight.deadline());
      } catch (const std::bad_alloc&) {
        if (flight.handle != nullptr) transport_->abort(flight);
        flight.error = std::current_exception();
        take(flight, Transfer::Step::end);
      }
      break;
    case Transfer::Step::pause:
      set_timer(flight, flight.resume_at());
      paused_.push_back(&flight);
      break;
    case Transfer::Step::end:
      set_timer(flight, core::never);
      ended_.push_back(&flight);
      break;
  }
}

void Client::cut(Flight& flight) {
  if (flight.handle != nullptr) transport_->abort(flight);
  flight.cancel(flight.call.excuse());
  take(flight, Transfer::Step::end);
}

void Client::fire_timers(core::TimePoint now) {
  while (!timers_.empty() && timers_.begin()->first <= now) {
    Flight& flight = *timers_.begin()->second;
    if (flight.handle == nullptr) {
      set_timer(flight, core::never);
      rested_.push_back(&flight);
    } else {
      transport_->abort(flight);
      flight.expire();
      take(flight, Transfer::Step::end);
    }
  }
}

void Client::set_timer(Flight& flight, core::TimePoint time) {
  if (flight.timer) timers_.erase(*flight.timer);
  flight.timer.reset();
  if (time != core::never) flight.timer = timers_.emplace_hint(timers_.end(), time, &flight);
}

}  // namespace holdfast::fanout
