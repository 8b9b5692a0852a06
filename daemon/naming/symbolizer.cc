#include "daemon/naming/symbolizer.h"

#include <unistd.h>

#include <algorithm>
#include <future>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "daemon/naming/jit_map.h"
#include "daemon/naming/loader.h"
#include "daemon/naming/named_ranges.h"

namespace memd {
namespace {

constexpr absl::Duration kLongestWait = absl::Seconds(2);
// Files being read at once. With two, one slow file does not hold up the others' names.
constexpr size_t kMaxLoading = 2;
// Reading files may take this share of the time, and that long at a stretch.
constexpr double kReadingShare = 0.05;
constexpr absl::Duration kLongestReading = absl::Seconds(15);
constexpr absl::Duration kJitMapInterval = absl::Milliseconds(200);
constexpr absl::Duration kIdentifyInterval = absl::Milliseconds(500);
// Tables that do not fit together would push each other out for every new function, many times a window. So one that
// has just been read stays until that window is named, even a little over the budget. Once dropped, it is read again
// for at most one part in this many of the time.
constexpr absl::Duration kLeastKept = absl::Milliseconds(300);
constexpr size_t kMostBytesOver = size_t{8} << 20;
constexpr int kReloadFactor = 50;
constexpr absl::Duration kLongestBackOff = absl::Minutes(1);

}  // namespace

struct Symbolizer::Entry {
  static constexpr size_t kOverheadBytes = 640;

  NamedRanges names;
  std::optional<SymbolTable> table;
  std::future<Loaded> loading;
  JitMap jit_map;
  bool is_jit_known = false;  // Its map was read, or it is running and has none.
  uint64_t last_use = 0;
  absl::Duration loaded_at;
  absl::Duration next_load = -absl::InfiniteDuration();
  // After a file was not found. Each sample's process is a new place to look, so the first one is tried at once.
  absl::Duration next_try = -absl::InfiniteDuration();
  absl::Duration back_off = absl::Milliseconds(500);
  bool has_tried_a_pid = false;

  // For a running file that is known by its inode: the identity of what it held when it was last looked at.
  std::string content;
  absl::Duration next_look = -absl::InfiniteDuration();
  absl::Duration look_interval = kIdentifyInterval;
};

Symbolizer::Symbolizer(Finder& finder, size_t max_bytes)
    : finder_(finder), clock_(finder.clock()), max_bytes_(max_bytes), allowance_(kReadingShare, kLongestReading) {}

Symbolizer::~Symbolizer() = default;

Symbolizer::Entry& Symbolizer::EntryOf(const std::string& identity) {
  std::unique_ptr<Entry>& entry = entries_[identity];
  if (entry == nullptr) {
    entry = std::make_unique<Entry>();
    name_bytes_ += Entry::kOverheadBytes + identity.size();
  }
  entry->last_use = ++uses_;
  return *entry;
}

// Tables are kept by content, so a library that many containers have at the same path has one, and a binary that is
// overwritten in place gets another.
const std::string& Symbolizer::Identify(const MappedFile& file, uint32_t pid) {
  const std::string identity = file.Identity();
  Entry& entry = EntryOf(identity);
  if (entry.content.empty()) entry.content = identity;
  const absl::Duration now = clock_.Uptime();
  if (!finder_.is_live() || !file.id.build_id.empty() || entry.next_look == absl::InfiniteDuration() ||
      (now < entry.next_look && !finder_.Holds(file)) || !HasTime() || !loading_.empty()) {
    return entry.content;
  }
  const std::optional<MappedFile> found = finder_.Identify(file, pid);
  if (found) entry.content = found->Identity();
  // With a stamp, `file` stands for one content. Without, that is whatever it holds at the time.
  entry.next_look = found && file.id.stamp != 0 ? absl::InfiniteDuration() : now + entry.look_interval;
  entry.look_interval = found ? kIdentifyInterval : std::min(2 * entry.look_interval, kLongestBackOff);
  Spend(now);
  return entry.content;
}

std::string Symbolizer::IdentityOf(const Object& object, uint32_t pid) {
  if (!object.file) return "";
  // A file that has never been asked for a symbol most likely holds data, and is not worth opening.
  std::string identity = object.file->Identity();
  return entries_.contains(identity) || finder_.Holds(*object.file) ? Identify(*object.file, pid) : identity;
}

Symbolizer::Handle Symbolizer::Open(const Object& object, uint32_t pid) {
  Handle handle;
  if (object.file) handle.table = &EntryOf(Identify(*object.file, pid));
  if (object.kernel) handle.table = &EntryOf(object.kernel->Identity());
  if (object.vdso) handle.table = &EntryOf("vdso:" + object.vdso->build_id);
  if (object.jit) handle.jit = &OpenJit(object.jit->pid);
  // Only where it is known what the child has compiled itself, which may lie where the parent has since put other code.
  if (object.jit && object.jit->ancestor != 0 && handle.jit->is_jit_known && clock_.Uptime() < handle.jit->next_try)
    handle.ancestors_jit = &OpenJit(object.jit->ancestor);
  return handle;
}

Symbolizer::Entry& Symbolizer::OpenJit(uint32_t pid) {
  Entry& entry = EntryOf(absl::StrCat("jit:", pid));
  const absl::Duration now = clock_.Uptime();
  if (now < entry.next_try || !HasTime() || !loading_.empty()) return entry;
  name_bytes_ -= entry.names.bytes();
  const std::shared_ptr<const Fd> file = finder_.FindJitMap(pid);
  entry.is_jit_known = file != nullptr || !finder_.is_live() || access(absl::StrCat("/proc/", pid).c_str(), F_OK) == 0;
  if (file != nullptr) {
    // Maps that are in use at the same time share what there is.
    const size_t room = max_bytes_ / 2 - std::min(name_bytes_, max_bytes_ / 2);
    entry.jit_map.Update(*file, std::clamp(room, max_bytes_ / 256, max_bytes_ / 4), entry.names);
  } else {
    entry.names = {};  // The pid may be another process's by now.
    entry.jit_map = {};
  }
  name_bytes_ += entry.names.bytes();
  entry.next_try = finder_.is_live() ? clock_.Uptime() + kJitMapInterval : absl::InfiniteDuration();
  Spend(now);
  return entry;
}

absl::string_view Symbolizer::NameAt(Handle handle, const Object& object, uint64_t offset, uint32_t pid) {
  if (!object.symbol.empty()) return object.symbol;
  const std::string* name = nullptr;
  for (const Entry* jit : {handle.jit, handle.ancestors_jit}) {
    if (name == nullptr && jit != nullptr) name = jit->names.Find(object.address + offset);
  }
  if (name == nullptr && handle.table != nullptr) {
    name = LookUp(*handle.table, object, object.kernel ? object.address + offset : offset, pid);
  }
  return name == nullptr ? absl::string_view() : *name;
}

const std::string* Symbolizer::LookUp(Entry& entry, const Object& object, uint64_t at, uint32_t pid) {
  if (const std::string* known = entry.names.Find(at)) return known;
  if (!entry.table) Load(entry, object, pid);
  if (!entry.table) return nullptr;
  const SymbolTable::Found found = entry.table->Find(at);
  name_bytes_ -= entry.names.bytes();
  while (entry.names.bytes() > max_bytes_ / 4) entry.names.DropOlder();
  entry.names.Set(found.offsets, Printable(found.name));
  name_bytes_ += entry.names.bytes();
  return entry.names.Find(at);
}

void Symbolizer::Load(Entry& entry, const Object& object, uint32_t pid) {
  const absl::Duration now = clock_.Uptime();
  const bool is_live = finder_.is_live();
  if (now < entry.next_load) return;
  if (now < entry.next_try) {
    // The binary may have run again since, and been opened before its process ended.
    const bool is_held = is_live && object.file && !entry.has_tried_a_pid && finder_.Holds(*object.file);
    if (!is_live || (!is_held && (pid == 0 || entry.has_tried_a_pid))) return;
  }
  TakeLoaded();
  if (entry.table || entry.loading.valid() || loading_.size() == kMaxLoading || !HasTime()) return;
  entry.has_tried_a_pid = pid != 0;
  entry.next_try = is_live ? now + entry.back_off : absl::InfiniteDuration();
  entry.back_off = std::min(2 * entry.back_off, kLongestBackOff);

  const auto load = [&finder = finder_, object, pid, max_bytes = max_bytes_ / 4 * 3]() -> Loaded {
    if (object.kernel) return LoadSymbols(*object.kernel, finder, max_bytes);
    if (object.vdso) {
      const std::shared_ptr<const BinaryFiles> files = finder.FindVdso(*object.vdso);
      return files == nullptr ? Loaded() : LoadVdsoSymbols(*files, max_bytes);
    }
    const std::shared_ptr<const BinaryFiles> files = object.file ? finder.Find(*object.file, pid) : nullptr;
    return files == nullptr ? Loaded() : LoadSymbols(*files, max_bytes);
  };
  ++loads_;
  loading_.push_back(&entry);
  entry.loading = std::async(is_live ? std::launch::async : std::launch::deferred, load);
  entry.loading.wait_for(absl::ToChronoNanoseconds(kLongestWait));
  TakeLoaded();
  if (is_live && entry.table) entry.next_load = now + kReloadFactor * (clock_.Uptime() - now);
  Spend(now);
}

void Symbolizer::TakeLoaded() {
  std::erase_if(loading_, [&](Entry* entry) {
    if (entry->loading.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) return false;
    entry->table = entry->loading.get();
    if (!entry->table) return true;
    entry->next_try = -absl::InfiniteDuration();
    entry->loaded_at = clock_.Uptime();
    entry->last_use = ++uses_;
    table_bytes_ += entry->table->bytes();
    DropTablesBut(entry);
    return true;
  });
}

void Symbolizer::DropTablesBut(const Entry* kept) {
  if (bytes() <= allowed_bytes_) return;
  std::vector<Entry*> loaded;
  for (const auto& [identity, entry] : entries_) {
    if (entry->table && entry.get() != kept) loaded.push_back(entry.get());
  }
  std::ranges::sort(loaded, {}, &Entry::last_use);
  for (auto entry = loaded.begin(); entry != loaded.end() && bytes() > allowed_bytes_; ++entry) {
    const bool is_fresh = finder_.is_live() && clock_.Uptime() - (*entry)->loaded_at < kLeastKept;
    if (is_fresh && bytes() - allowed_bytes_ <= kMostBytesOver) continue;
    table_bytes_ -= (*entry)->table.value().bytes();
    (*entry)->table.reset();
  }
}

void Symbolizer::LimitGrowth(int64_t bytes) {
  const auto wanted = static_cast<size_t>(std::max<int64_t>(static_cast<int64_t>(this->bytes()) + bytes, 0));
  // A quarter holds the kernel's and the C library's, which every window needs.
  allowed_bytes_ = std::clamp(wanted, max_bytes_ / 4, max_bytes_);
  DropTablesBut(nullptr);
}

void Symbolizer::EndRound() {
  TakeLoaded();
  // Names may take half. Going well below that keeps this rare.
  if (name_bytes_ > max_bytes_ / 2) {
    std::vector<std::pair<uint64_t, std::string>> by_use;
    for (const auto& [identity, entry] : entries_) {
      if (!entry->loading.valid()) by_use.emplace_back(entry->last_use, identity);
    }
    std::ranges::sort(by_use);
    for (auto each = by_use.begin(); each != by_use.end() && name_bytes_ > max_bytes_ / 8 * 3; ++each) {
      const std::unique_ptr<Entry> entry = std::move(entries_.extract(each->second).mapped());
      name_bytes_ -= Entry::kOverheadBytes + each->second.size() + entry->names.bytes();
      table_bytes_ -= entry->table ? entry->table->bytes() : 0;
    }
  }
  DropTablesBut(nullptr);
}

bool Symbolizer::HasTime() { return !finder_.is_live() || !allowance_.IsSpent(clock_.Uptime()); }

void Symbolizer::Spend(absl::Duration since) { allowance_.Spend(since, clock_.Uptime() - since); }

}  // namespace memd
