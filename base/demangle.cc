#include "base/demangle.h"

#include <array>
#include <csetjmp>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "base/mutex.h"
#include "base/printable.h"

#define HAVE_DECL_BASENAME 1  // Or libiberty declares its own, in conflict with glibc's.
#include <libiberty/demangle.h>
#include <re2/re2.h>

#include <algorithm>

namespace memd {
namespace {

// A short hostile symbol can expand to gigabytes, so the demangler is abandoned once the buffer is full. Its callback
// interface keeps its state on the stack, so that it can be.
struct Output {
  std::array<char, 4096> buffer;
  size_t size;
  std::jmp_buf full;
};

void Append(const char* text, size_t size, void* opaque) {
  auto& output = *static_cast<Output*>(opaque);
  if (size > output.buffer.size() - output.size) std::longjmp(output.full, 1);
  std::copy_n(text, size, output.buffer.data() + output.size);
  output.size += size;
}

bool Run(decltype(cplus_demangle_v3_callback)* demangler, const char* symbol, int options, Output& output) {
  output.size = 0;
  if (setjmp(output.full) != 0) return false;
  return demangler(symbol, options, Append, &output) != 0;
}

// Rust's "for<'a>" is a G and a count of lifetimes. In the parts of a symbol that are not printed, libiberty counts
// them off all the same, so that a full buffer does not stop it. No real count has three digits, but the same letters
// occur in names and hashes, as in "10CFGBuilder_". An H in place of the G is an error in the first case only.
bool MayCountForEver(const std::string& symbol) {
  static const RE2& long_count = *new RE2("[FD]G[0-9a-zA-Z]{3,}_", RE2::Latin1);
  if (!symbol.starts_with("_R")) return false;
  std::string probe = symbol;
  for (re2::StringPiece match; long_count.Match(probe, 0, probe.size(), RE2::UNANCHORED, &match, 1);)
    probe[match.data() - probe.data() + 1] = 'H';
  Output output;
  return probe != symbol && !Run(rust_demangle_callback, probe.c_str(), DMGL_NO_OPTS, output);
}

std::string DemangleAnew(const std::string& symbol, bool with_parameters) {
  if (MayCountForEver(symbol)) return symbol;
  constexpr absl::string_view kStub = "@plt";
  const size_t length = symbol.size() - (absl::EndsWith(symbol, kStub) ? kStub.size() : 0);
  const std::string name = symbol.substr(0, length);
  const int options = with_parameters ? DMGL_PARAMS | DMGL_ANSI : DMGL_NO_OPTS;
  Output output;
  // Rust's older symbols are valid C++ ones too.
  if (!Run(rust_demangle_callback, name.c_str(), options, output) &&
      !Run(cplus_demangle_v3_callback, name.c_str(), options, output)) {
    return symbol;
  }
  return Printable({output.buffer.data(), output.size}) + symbol.substr(length);
}

}  // namespace

std::string Demangle(absl::string_view symbol, bool with_parameters) {
  std::string name;
  AppendDemangled(symbol, with_parameters, name);
  return name;
}

// Every query of a daemon prints much the same symbols, and a stack's frames come up in many others.
void AppendDemangled(absl::string_view symbol, bool with_parameters, std::string& out) {
  if (!absl::StartsWith(symbol, "_Z") && !absl::StartsWith(symbol, "_R")) {
    out.append(symbol.data(), symbol.size());
    return;
  }
  constexpr size_t kMaxBytes = size_t{4} << 20, kOverheadBytes = 128;
  struct Cache {
    Mutex mutex;
    std::array<absl::flat_hash_map<std::string, std::string>, 2> names ABSL_GUARDED_BY(mutex);
    size_t bytes ABSL_GUARDED_BY(mutex) = 0;
  };
  static Cache& cache = *new Cache;
  const MutexLock lock(cache.mutex);
  if (cache.bytes > kMaxBytes) {
    cache.names = {};
    cache.bytes = 0;
  }
  const auto [entry, is_new] = cache.names[with_parameters ? 1 : 0].try_emplace(symbol);
  if (is_new) {
    entry->second = DemangleAnew(entry->first, with_parameters);
    cache.bytes += symbol.size() + entry->second.size() + kOverheadBytes;
  }
  out += entry->second;
}

}  // namespace memd
