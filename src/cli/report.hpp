// Data goes to stdout, and messages to stderr.
#pragma once

#include <exception>
#include <string_view>

namespace holdfast::cli {

/// Writes "holdfast: MESSAGE" to stderr.
void note(std::string_view message);

/// Writes to stdout and flushes. Throws Error if that fails.
void print(std::string_view data);

/// The exit status for an error. Cancelled gives 128 plus the signal that an Interrupt caught.
int exit_status(const std::exception& error);

}  // namespace holdfast::cli
