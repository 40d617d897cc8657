#include <fcntl.h>
#include <unistd.h>

#include "cli/arguments.hpp"
#include "cli/report.hpp"

int main(int count, char** words) {
  // Were stderr closed, a message could land in the next file or socket to be opened.
  for (int standard = 0; standard <= STDERR_FILENO; ++standard) {
    if (fcntl(standard, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
  try {
    return holdfast::cli::dispatch({words + 1, words + count});
  } catch (const std::exception& error) {
    holdfast::cli::note(error.what());
    return holdfast::cli::exit_status(error);
  }
}
