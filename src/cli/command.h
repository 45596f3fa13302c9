#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <functional>
#include <vector>

namespace hccl::cli {

// A subcommand. Defining one as a global adds it to the program.
struct Command {
  // Gives the exit status.
  using Action = std::function<int()>;
  // Declares the options. The action runs after they have been parsed.
  using Setup = Action (*)(CLI::App&);

  Command(const char* its_name, const char* its_summary, Setup its_setup)
      : name(its_name), summary(its_summary), setup(its_setup) {
    all().push_back(this);
  }

  static std::vector<const Command*>& all() {
    static std::vector<const Command*> commands;
    return commands;
  }

  const char* name;
  const char* summary;
  Setup setup;
};

}  // namespace hccl::cli
