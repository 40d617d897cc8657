#include "fanout/http_call.hpp"

#include <utility>

#include "core/owner.hpp"

namespace holdfast::fanout {
namespace {

std::exception_ptr after_writes(const std::exception_ptr& error) {
  return std::make_exception_ptr(
      OutcomeUnknown{ItemReport{.error = error}.message() +
                     "; requests that write were sent, so find out which took effect"});
}

}  // namespace

HttpCall::HttpCall(std::shared_ptr<Client> client, detail::Feed& feed, Form form, bool has_parser,
                   const FanOutOptions& options)
    : Call{client->hub(), feed, form, options},
      client_{std::move(client)},
      has_parser_{has_parser} {}

void HttpCall::run() {
  client_->prepare(false);
  Lock lock = open();
  client_->wake();
  wait(lock);
  lock.unlock();
  if (error_) std::rethrow_exception(error_);
}

void HttpCall::launch(std::unique_ptr<detail::Feed> feed) {
  own_feed_ = std::move(feed);
  client_->prepare(true);
  const Lock lock = open();
  in_background_ = true;
  client_->adopt(shared_from_this());
  client_->wake();
  if (over()) notify();
}

void HttpCall::wait(Lock& lock) {
  while (!done_ && !attended_here()) {
    attend(lock);
    if (!done_) await_change(lock);
  }
}

void HttpCall::attend(Lock& lock) {
  if (done_ || attendant_ != std::thread::id{}) return;
  attendant_ = std::this_thread::get_id();
  for (;;) {
    if (!inbox_.empty()) {
      Item& item = *inbox_.front();
      inbox_.pop_front();
      serve(lock, item);
    } else if (!pump(lock)) {
      break;
    }
    if (hub().scheduler.next() != nullptr) client_->wake();
  }
  if (over()) conclude(lock);
  attendant_ = {};
  if (done_) Call::notify();
}

// An item counts against its call's limit until it is parsed. So a parser's failure stops the
// requests behind it, and bodies do not pile up before a slow parser.
void HttpCall::serve(Lock& lock, Item& item) {
  if (item.error) {
    report(lock, item);
    finish(item);
  } else if (halted() && form() == Form::all_or_nothing) {
    judge(lock, item, excuse());
    finish(item);
  } else {
    perform(lock, item, {});
  }
}

void HttpCall::conclude(Lock& lock) {
  const bool cut_short = wrote_ && form() == Form::all_or_nothing && halted();
  const bool complete = cut_short && all_ok();
  std::exception_ptr error = close(lock);
  // TimedOut and Cancelled would say that nothing was written.
  if (cut_short && error == excuse()) error = complete ? nullptr : after_writes(error);
  own_feed_.reset();
  lock.lock();
  error_ = std::move(error);
  done_ = true;
  if (!in_background_) return;
  Call::notify();
  client_->disown(shared_from_this());
  while (!on_done_.empty()) {
    std::function<void()> done = std::move(on_done_.front());
    on_done_.erase(on_done_.begin());
    unlocked(lock, [&] { std::exchange(done, nullptr)(); });
  }
}

void HttpCall::receive(Lock& lock, Flight& flight) {
  Item& item = flight.item;
  std::exception_ptr error = std::move(flight.error);
  wrote_ = wrote_ || flight.may_have_written();
  if (!error && !has_parser_) feed().run(item, {});  // only moves the response
  const bool needs_user = (!error && has_parser_) || judge(lock, item, std::move(error));
  if (needs_user) {
    inbox_.push_back(&item);
    notify();
  } else {
    finish(item);
  }
}

void HttpCall::queue_again(Flight& flight) {
  rested_.push_back(&flight);
  update_wish();
}

Flight* HttpCall::take_rested() {
  if (rested_.empty()) return nullptr;
  Flight* const flight = rested_.front();
  rested_.pop_front();
  update_wish();
  return flight;
}

bool HttpCall::wants_slot() const { return can_start() || (!rested_.empty() && !halted()); }

void HttpCall::vet(const Item& item) const {
  validate(*static_cast<const detail::HttpItem&>(item).request);
}

void HttpCall::interrupt(Lock& /*lock*/) { client_->sweep(); }

void HttpCall::notify() {
  Call::notify();
  if (!in_background_ || std::exchange(posted_, true)) return;
  client_->post([self = shared_from_this()] {
    const core::TaskScope scope{nullptr};
    Lock lock{self->hub().mutex};
    self->posted_ = false;
    self->attend(lock);
  });
}

bool HttpCall::ready() {
  const std::scoped_lock lock{hub().mutex};
  return done_;
}

void HttpCall::cancel() {
  Lock lock{hub().mutex};
  halt(lock, std::make_exception_ptr(Cancelled{"the fan-out was cancelled"}));
}

void HttpCall::on_done(std::function<void()> done) {
  Lock lock{hub().mutex};
  if (done_) {
    unlocked(lock, done);
  } else {
    on_done_.push_back(std::move(done));
  }
}

void HttpCall::claim_results() {
  Lock lock{hub().mutex};
  wait(lock);
  if (!done_) {
    throw InvalidArgument{"get() would wait for ever inside the call's own parser or on_error"};
  }
  if (error_) std::rethrow_exception(error_);
  if (std::exchange(claimed_, true)) {
    throw InvalidArgument{"get() has already given these results away; keep what it returned"};
  }
}

void HttpCall::abandon() {
  std::vector<std::function<void()>> withdrawn;
  Lock lock{hub().mutex};
  withdrawn.swap(on_done_);
  if (!done_) halt(lock, std::make_exception_ptr(Cancelled{"the fan-out was abandoned"}));
  wait(lock);
  while (attendant_ != std::thread::id{} && !attended_here()) await_change(lock);
}

}  // namespace holdfast::fanout
