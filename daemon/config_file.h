// The file that --config names.

#pragma once

#include <CLI/CLI.hpp>
#include <istream>
#include <vector>

namespace memd {

// It has a flag on each line, with or without its dashes, and then "=", ":" or a space before the value.
class ConfigFile : public CLI::ConfigBase {
 public:
  // `app` has the flags, and must outlive it.
  explicit ConfigFile(const CLI::App& app) : app_(app) {}

  // Reports a mistake as CLI11 expects it, by a CLI::ValidationError.
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override;

 private:
  const CLI::App& app_;
};

}  // namespace memd
