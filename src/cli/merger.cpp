#include "cli/merger.hpp"

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include <holdfast/errors.hpp>

#include "cli/report.hpp"

namespace holdfast::cli {
namespace {

void check_spool(bool succeeded) {
  if (!succeeded) {
    throw Error{"--merge cannot use its temporary file: " + std::generic_category().message(errno)};
  }
}

}  // namespace

Merger::Merger() : file_{std::tmpfile(), std::fclose} { check_spool(file_ != nullptr); }

void Merger::add(std::string_view elements) {
  if (elements.empty()) return;
  if (!std::exchange(empty_, false)) check_spool(std::fputc(',', file_.get()) != EOF);
  check_spool(std::fwrite(elements.data(), elements.size(), 1, file_.get()) == 1);
}

void Merger::print_all() {
  check_spool(std::fseek(file_.get(), 0, SEEK_SET) == 0);
  print("[");
  std::array<char, 65536> piece;
  for (std::size_t count = piece.size(); count == piece.size();) {
    count = std::fread(piece.data(), 1, piece.size(), file_.get());
    print({piece.data(), count});
  }
  check_spool(std::ferror(file_.get()) == 0);
  print("]\n");
}

}  // namespace holdfast::cli
