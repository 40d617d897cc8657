#include "locks/stores/file/agenda.hpp"

#include <algorithm>

#include <poll.h>
#include <sys/eventfd.h>

#include <holdfast/errors.hpp>

#include "core/text.hpp"

namespace holdfast::locks::file {

using namespace std::chrono_literals;

Agenda::Agenda() : doorbell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
  if (!doorbell_) throw Unavailable{"cannot open the file store: " + core::error_text(errno)};
}

void Agenda::post(Job job) {
  const std::scoped_lock lock{mutex_};
  if (jobs_.empty()) eventfd_write(doorbell_.get(), 1);
  jobs_.push_back(std::move(job));
}

void Agenda::watch(Ticket ticket, const std::vector<Line>& lines, core::TimePoint time) {
  forget(ticket);
  times_.emplace(ticket, time);
  alarms_.emplace(time, ticket);
  for (const Line& line : lines) watchers_[line].insert(ticket);
}

void Agenda::forget(Ticket ticket) {
  const auto time = times_.extract(ticket);
  if (!time) return;
  alarms_.erase({time.mapped(), ticket});
  for (auto& [line, tickets] : watchers_) tickets.erase(ticket);
  std::erase_if(watchers_, [](const auto& watched) { return watched.second.empty(); });
}

Agenda::Work Agenda::wait(int fifo, core::TimePoint limit) {
  std::vector<pollfd> polled{{doorbell_.get(), POLLIN, 0}, {fifo, POLLIN, 0}};
  for (const auto& [line, tickets] : watchers_) polled.push_back({line->get(), 0, 0});
  if (!alarms_.empty()) limit = std::min(limit, alarms_.begin()->first);
  const auto left = Duration{limit - core::Clock::now()}.chrono();
  const timespec timeout{left / 1s, (left % 1s).count()};
  ppoll(polled.data(), polled.size(), &timeout, nullptr);

  Work work;
  if (eventfd_t rings = 0; polled[0].revents != 0) eventfd_read(doorbell_.get(), &rings);
  work.called = polled[1].revents != 0;
  for (std::size_t i = 2; const auto& [line, tickets] : watchers_) {
    if (polled[i++].revents != 0) work.due.insert(work.due.end(), tickets.begin(), tickets.end());
  }
  const core::TimePoint now = core::Clock::now();
  for (auto next = alarms_.begin(); next != alarms_.end() && next->first <= now; ++next) {
    work.due.push_back(next->second);
  }
  const std::scoped_lock lock{mutex_};
  work.jobs.swap(jobs_);
  return work;
}

}  // namespace holdfast::locks::file
