#include "cli/report.hpp"

#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>

#include <sysexits.h>

#include <holdfast/errors.hpp>

#include "cli/interrupt.hpp"

namespace holdfast::cli {
namespace {

template <class... Kinds>
bool is(const std::exception& error) {
  return (... || (dynamic_cast<const Kinds*>(&error) != nullptr));
}

}  // namespace

void note(std::string_view message) {
  (void)std::fputs(("holdfast: " + std::string{message} + '\n').c_str(), stderr);
}

void print(std::string_view data) {
  if (std::fwrite(data.data(), 1, data.size(), stdout) != data.size() || std::fflush(stdout) != 0) {
    throw Error{"cannot write to stdout: " + std::generic_category().message(errno)};
  }
}

int exit_status(const std::exception& error) {
  if (is<Busy, Conflict, TimedOut>(error)) return EX_TEMPFAIL;
  if (is<Unavailable>(error)) return EX_UNAVAILABLE;
  if (is<Cancelled>(error) && Interrupt::caught() != 0) return 128 + Interrupt::caught();
  if (is<OutcomeUnknown>(error)) return EX_IOERR;
  if (is<LockLost>(error)) return EX_SOFTWARE;
  if (is<NotFound>(error)) return EX_NOINPUT;
  if (is<InvalidArgument>(error)) return EX_USAGE;
  if (is<ConfigError>(error)) return EX_CONFIG;
  return 1;
}

}  // namespace holdfast::cli
