#include "harness/peers.hpp"

#include <filesystem>
#include <future>
#include <iostream>

#include "support/files.hpp"
#include "support/process.hpp"

namespace holdfast::bench {
namespace {

using Command = std::vector<std::string>;

void build(const std::string& language, const Command& command) {
  std::cerr << "building the " << language << " peers\n";
  const test::Finished built = test::Process{command}.finish(std::chrono::minutes{15});
  if (built.status != 0) {
    std::cerr << built.out << built.err;
    throw Missing{"the " + language + " peers cannot be built"};
  }
}

Command build_java() {
  const std::string folder = PEERS_BUILD "/java";
  const std::string project = PEERS_SOURCE "/java/pom.xml";
  build("Java",
        {"mvn", "--batch-mode", "--quiet", "--file", project, "-Dbuild.folder=" + folder,
         "-Dmdep.outputFile=" + folder + "/classpath", "compile", "dependency:build-classpath"});
  return {"java", "-cp", folder + "/classes:" + test::read_file(folder + "/classpath"),
          "holdfast.bench.Runner"};
}

Command build_go() {
  const std::string program = PEERS_BUILD "/go-peers";
  const std::string module = PEERS_SOURCE "/go";
  build("Go", {"env", "--chdir", module, "go", "build", "-buildvcs=false", "-o", program, "."});
  return {program};
}

}  // namespace

Command runner_command(Language language) {
  // A deferred future runs once, and keeps a failure as well as a result.
  static const auto java = std::async(std::launch::deferred, build_java).share();
  static const auto go = std::async(std::launch::deferred, build_go).share();
  if (language == Language::cpp)
    return {std::filesystem::read_symlink("/proc/self/exe"), "--driver"};
  return (language == Language::java ? java : go).get();
}

}  // namespace holdfast::bench
