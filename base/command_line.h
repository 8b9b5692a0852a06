// What the command lines of memd and memctl have in common.

#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/defaults.h"
#include "base/tls.h"
#include "base/typed_text.h"

namespace memd {

// Gives `app` --version, and help that leaves out which options need or exclude each other: errors say that.
inline void SetUpProgram(CLI::App& app) {
  struct Formatter : CLI::Formatter {
    std::string make_option_opts(const CLI::Option* option) const override {
      // After a colon, CLI11 appends what each validator takes.
      const std::string type = option->get_type_name();
      return option->get_expected_max() == 0 ? ""
                                             : " " + type.substr(0, type == "HOST:PORT" ? type.size() : type.find(':'));
    }
  };
  app.formatter(std::make_shared<Formatter>())->get_formatter()->column_width(31);
  app.set_version_flag("--version", absl::StrCat(app.get_name(), " ", kVersion));
}

// Returns the text to print for --help or --version, or else nothing. Fails with INVALID_ARGUMENT.
inline absl::StatusOr<std::string> ParseCommandLine(CLI::App& app, int argc, const char* const* argv) {
  std::ostringstream text;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request, text, text);
  } catch (const CLI::ParseError& error) {
    const std::string command = app.get_subcommands().empty() ? "" : " " + app.get_subcommands().front()->get_name();
    return absl::InvalidArgumentError(absl::StrCat(error.what(), "; see `", app.get_name(), command, " --help`"));
  }
  return text.str();
}

// Give these to Option::transform().
inline CLI::Validator OneOf(const std::vector<std::string>& names) {
  return CLI::IsMember(names, [](const std::string& name) { return CLI::ignore_case(CLI::detail::trim_copy(name)); });
}
// Rewrites a number as plain digits. CLI11 alone would take "010" for 8, and "true" for 1.
inline CLI::Validator Number(absl::StatusOr<uint64_t> (*parse)(absl::string_view) = ParseWholeNumber) {
  const auto rewrite = [parse](std::string& text) {
    const absl::StatusOr<uint64_t> number = parse(text);
    if (number.ok()) text = absl::StrCat(*number);
    return std::string(number.status().message());
  };
  return {rewrite, ""};
}

inline CLI::Option* AddAddressOption(CLI::App& app, const std::string& name, std::optional<HostPort>& address,
                                     const std::string& help) {
  const auto set = [&address, name](const std::string& text) {
    const absl::StatusOr<HostPort> parsed = ParseHostPort(text);
    if (!parsed.ok()) throw CLI::ValidationError(name, std::string(parsed.status().message()));
    address = *parsed;
  };
  return app.add_option_function<std::string>(name, set, help)->type_name("HOST:PORT");
}

// `peers` are those at the other end.
inline std::vector<CLI::Option*> AddTlsOptions(CLI::App& app, TlsFiles& files, const std::string& peers) {
  return {app.add_option("--tls-cert", files.certificate, "This end's certificate")->type_name("FILE"),
          app.add_option("--tls-key", files.key, "Its key")->type_name("FILE"),
          app.add_option("--tls-ca", files.authority, "The authority that signs the " + peers)->type_name("FILE")};
}

}  // namespace memd
