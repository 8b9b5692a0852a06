#include "daemon/host/mapper.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"

namespace memd {
namespace {

// A loader maps all segments of a binary within this time.
constexpr uint64_t kLoadingNs = 1'000'000'000;
// The smallest huge page on the usual configuration of every architecture.
constexpr uint64_t kHugePageBytes = Bit(21);
// Beyond these, the caches start over.
constexpr size_t kMaxRecent = 1024, kMaxPatterns = 256, kMaxStamps = 16384;
// A forked child's further JIT code keeps its parent's names until the child has been compared with /proc.
constexpr size_t kMaxJitStarts = 256;

Interval Span(const perf::Mmap& mmap) { return Interval::OfSize(mmap.start, mmap.size); }
uint64_t SizeOf(Interval addresses) { return addresses.end - addresses.begin; }
Mapping Gap(Interval addresses, uint64_t since_ns) { return {.addresses = addresses, .since_ns = since_ns}; }

// Databases grow their shared mappings with mremap. The caches that libc maps from the system's directories stay put.
bool IsGrowableFile(const perf::Mmap& mmap) {
  return mmap.shared && IsFilePath(mmap.path) && !absl::StartsWith(mmap.path, "/usr/") &&
         !absl::StartsWith(mmap.path, "/etc/");
}

// The kernel calls the heap by its name only from its second growth on. The first is small, and lies a random way above
// the program, far from where other memory is mapped.
bool BeginsHeap(Interval addresses, const ProcessMemory& memory) {
  constexpr uint64_t kMaxDistance = Bit(30) + Bit(20), kMaxBytes = 512 << 10;
  return memory.awaits_heap && memory.program != kNoObject && addresses.begin > memory.program_end &&
         addresses.begin - memory.program_end <= kMaxDistance && SizeOf(addresses) <= kMaxBytes;
}

void NoteJitCode(uint64_t start, ProcessMemory& memory) {
  if (memory.jit_starts == nullptr) memory.jit_starts = std::make_unique<std::vector<uint64_t>>();
  std::vector<uint64_t>& starts = *memory.jit_starts;
  if (starts.size() < kMaxJitStarts && std::ranges::count(starts, start) == 0) starts.push_back(start);
}

}  // namespace

Mapper::Mapper(Catalog& catalog)
    : catalog_(catalog), anonymous_(catalog.Intern(Object::Of(perf::Mmap{.task = {}, .path = ""}))) {}

// The catalog has each text twice: in the object and in its identity.
size_t Mapper::BytesOf(const Object& object) {
  return sizeof(Object) * 3 / 2 + 2 * (object.name.size() + (object.file ? object.file->path.size() : 0));
}

ObjectId Mapper::Intern(Object object) {
  const size_t known = catalog_.size();
  const ObjectId id = catalog_.Intern(std::move(object));
  if (catalog_.size() > known) added_bytes_ += BytesOf(catalog_[id]);
  return id;
}

ObjectId Mapper::ObjectOf(const perf::Mmap& mmap, uint64_t stamp) {
  const perf::FileId& id = mmap.file;
  const std::array<uint64_t, 7> numbers = {id.major,
                                           id.minor,
                                           id.inode,
                                           id.generation,
                                           stamp,
                                           id.build_id.size(),
                                           uint64_t{mmap.executable} << 1 | uint64_t{mmap.shared}};
  key_.assign(reinterpret_cast<const char*>(numbers.data()), sizeof(numbers)).append(id.build_id).append(mmap.path);
  if (const auto known = recent_.find(key_); known != recent_.end()) return known->second;

  Object object = Object::Of(mmap);
  if (object.file) object.file->id.stamp = stamp;
  const bool depends_on_address = object.jit || mmap.path == "[vdso]";
  const ObjectId interned = Intern(std::move(object));
  if (recent_.size() >= kMaxRecent) recent_.clear();
  if (!depends_on_address) recent_.emplace(key_, interned);
  return interned;
}

void Mapper::NoteStamp(uint64_t time_ns, const perf::StampedFile& stamped) {
  if (stamps_.size() == kMaxStamps) stamps_.clear();
  stamps_[{stamped.task.pid, stamped.file.inode}] = {stamped.file.stamp, time_ns};
}

void Mapper::Forget(uint64_t before_ns) {
  absl::erase_if(stamps_, [&](const auto& entry) { return entry.second.since_ns < before_ns; });
}

// The kernel reports a mapping again when its protection changes, however much later that is.
uint64_t Mapper::StampOf(const perf::Mmap& mmap, const Mapping& before) const {
  if (mmap.file.inode == 0 || mmap.shared) return 0;
  if (const auto noted = stamps_.find({mmap.task.pid, mmap.file.inode}); noted != stamps_.end())
    return noted->second.value;
  const MappedFile* file = FileOf(before.object);
  return file != nullptr && file->id.inode == mmap.file.inode ? file->id.stamp : 0;
}

void Mapper::MarkBinary(ObjectId object) {
  if (object == kNoObject) return;
  if (object >= is_binary_.size()) is_binary_.resize(catalog_.id_limit());
  is_binary_[object] = true;
}

const MappedFile* Mapper::FileOf(ObjectId object) const {
  return object == kNoObject || !catalog_[object].file ? nullptr : &*catalog_[object].file;
}

bool Mapper::AreOfOneFile(ObjectId a, ObjectId b) const {
  const MappedFile* const first = FileOf(a);
  const MappedFile* const second = FileOf(b);
  return first != nullptr && second != nullptr && (a == b || first->IsSameFile(*second));
}

bool Mapper::IsDataFile(const Mapping& mapping) const {
  return FileOf(mapping.object) != nullptr && !IsBinary(mapping.object);
}

void Mapper::Add(const Mapping& mapping, AddressSpace& space) {
  space.Map(mapping);
  added_bytes_ += AddressSpace::kMappingBytes;
}

void Mapper::SetComplete(bool is_complete, ProcessMemory& memory) const {
  memory.is_complete = is_complete;
  memory.space.PresumeInGaps(is_complete && !memory.has_growable_file ? anonymous_ : kNoObject);
}

void Mapper::MapKernel(uint64_t time_ns, const perf::Mmap& mmap, AddressSpace& space) {
  const ObjectId object = Intern(Object::Of(mmap));
  if (object != kNoObject && (catalog_[object].kernel || mmap.executable || !mmap.file.build_id.empty()))
    MarkBinary(object);
  Add({Span(mmap), object, mmap.executable, 0, time_ns}, space);
}

void Mapper::Map(uint64_t time_ns, const perf::Mmap& mmap, ProcessMemory& memory) {
  AddressSpace& space = memory.space;
  const bool is_file = IsFilePath(mmap.path);
  const bool is_stack = mmap.path == "[stack]";
  const Mapping before = space.Current(mmap.start);
  Mapping mapping{
      .addresses = Span(mmap),
      .object = ObjectOf(mmap, StampOf(mmap, before)),
      .executable = mmap.executable,
      // For anything but a file the kernel puts the address here, which must not leak out as an offset.
      .offset = is_file ? mmap.file_offset : 0,
      // The kernel reports a stack's growth after the fault that caused it.
      .since_ns = is_stack ? 0 : time_ns,
      .shared = mmap.shared && is_file,
      .writable = mmap.writable,
  };
  if (mapping.object == kNoObject) return Add(mapping, space);
  const Object& object = catalog_[mapping.object];
  // Huge pages are anonymous or shared memory, or a file on hugetlbfs that was deleted at once.
  const bool may_be_copy = object.memory_kind != "file" || mmap.path.ends_with(" (deleted)");
  if (may_be_copy && IsCopyOfCode(mapping, before, memory)) return;

  const bool is_plain = !is_file && !mmap.executable && (object.memory_kind == "anon" || object.memory_kind == "heap");
  const bool begins_heap = is_plain && BeginsHeap(mapping.addresses, memory);
  if (object.jit) NoteJitCode(mmap.start, memory);
  if (object.file && (mmap.executable || !mmap.file.build_id.empty())) MarkBinary(mapping.object);
  if (begins_heap) mapping.object = ObjectOf({.task = {}, .path = "[heap]"}, 0);
  if (is_plain) ExtendBinary(space, mapping);
  if (is_file && mmap.writable && !mmap.shared) CountFromFirstPage(mapping, space);
  FollowProgram(mapping, is_file, begins_heap || object.memory_kind == "heap", memory);
  UnmapOverlappedFiles(mapping, space);
  Add(mapping, space);

  memory.has_new_file |= is_file;
  memory.has_growable_file |= IsGrowableFile(mmap);
  // Only a source that reports mappings of data has the stack, which is the first thing that an exec maps.
  SetComplete(memory.is_complete || (is_stack && memory.awaits_heap && memory.program == kNoObject), memory);
}

// To put its code on huge pages, a program maps other memory in place of it and copies the code there. The addresses
// mean what they meant, so the file's mapping stays. A library may instead have been unloaded and its place taken, so
// its copy must be of whole huge pages, and be made before anything else has been mapped over either neighbour.
bool Mapper::IsCopyOfCode(const Mapping& mapping, const Mapping& before, const ProcessMemory& memory) const {
  const Interval copy = mapping.addresses;
  if (!before.executable || copy.end > before.addresses.end || FileOf(before.object) == nullptr ||
      catalog_[before.object].jit || AreOfOneFile(mapping.object, before.object)) {
    return false;
  }
  if (AreOfOneFile(before.object, memory.program)) return true;
  constexpr uint64_t kStartUpNs = 10'000'000'000;
  const auto is_intact = [&](uint64_t address) {
    const ObjectId neighbour = memory.space.Current(address).object;
    return AreOfOneFile(neighbour, before.object) && catalog_[neighbour].memory_kind == "file";
  };
  return (copy.begin | copy.end) % kHugePageBytes == 0 && mapping.since_ns - before.since_ns < kStartUpNs &&
         is_intact(before.addresses.end) && (before.offset == 0 || is_intact(before.addresses.begin - 1));
}

void Mapper::FollowProgram(const Mapping& mapping, bool is_file, bool is_heap, ProcessMemory& memory) const {
  if (!memory.awaits_heap) return;
  if (is_file && memory.program == kNoObject) memory.program = mapping.object;
  const bool is_program = is_file && AreOfOneFile(mapping.object, memory.program);
  const bool is_bss = !is_file && mapping.addresses.begin <= memory.program_end;
  if (is_program || is_bss) memory.program_end = std::max(memory.program_end, mapping.addresses.end);
  // A program that lies among its libraries has its heap elsewhere.
  const bool is_near_library = is_file && !is_program && mapping.addresses.begin < memory.program_end + Bit(31);
  memory.awaits_heap = !is_heap && !is_near_library;
}

// Lets `mapping` go on with the binary below it, if it may be that binary's .bss. Only the binary's symbols can tell
// where its .bss ends and other memory begins, so the mapping keeps its own name.
void Mapper::ExtendBinary(const AddressSpace& space, Mapping& mapping) {
  const uint64_t start = mapping.addresses.begin;
  const Mapping below = space.Current(start - 1);
  if (!IsBinary(below.object) || FileOf(below.object) == nullptr) return;
  uint64_t offset = below.offset + (start - below.addresses.begin);
  // The kernel reports it again whenever a neighbour is merged into it.
  const Mapping before = space.Current(start).Within({.begin = start});
  // A .bss that is a segment of its own lies within the range that the loader first maps whole, from offset 0.
  const bool is_own_segment = !below.writable && !below.executable && below.addresses.end > start &&
                              catalog_[below.object].memory_kind == "file";
  if (is_own_segment || before.offset == (offset | kOffsetInMemory)) offset |= kOffsetInMemory;
  const bool was_so = IsBinary(before.object) && before.offset == offset;
  if (!was_so && mapping.since_ns - below.since_ns > kLoadingNs) return;

  const std::array ids = {mapping.object, below.object};
  key_.assign(reinterpret_cast<const char*>(ids.data()), sizeof(ids));  // Shorter than the key of any record.
  const auto [known, is_new] = recent_.try_emplace(key_);
  if (is_new) {
    Object object = catalog_[mapping.object];
    object.file = catalog_[below.object].file;
    known->second = Intern(std::move(object));
  }
  mapping.object = known->second;
  mapping.offset = offset;
  MarkBinary(mapping.object);
}

// If `next_segment` follows a .bss of its binary, the two claim the same file offsets. See kOffsetInMemory.
void Mapper::CountFromFirstPage(const Mapping& next_segment, AddressSpace& space) {
  constexpr size_t kMaxPieces = 32;  // Of one binary, with the gaps between them.
  std::vector<Mapping> writable;     // What lies between the segment and the binary's read-only part.
  bool is_read_only = false;
  uint64_t address = next_segment.addresses.begin;
  for (size_t pieces = 0; pieces < kMaxPieces && address != 0; ++pieces) {
    const Mapping below = space.Current(address - 1).Within({.end = address});
    address = below.addresses.begin;
    if (below.object == kNoObject) continue;
    if (!AreOfOneFile(below.object, next_segment.object)) return;
    const bool collides = below.writable && below.offset + SizeOf(below.addresses) > next_segment.offset;
    // A loader maps the whole range first, so the padding between segments is there, and read-only.
    is_read_only |= below.executable || (!below.writable && !writable.empty());
    if (!is_read_only && below.writable && (collides || !writable.empty())) writable.push_back(below);
    if (is_read_only && writable.empty()) return;
    if (below.offset != 0) continue;
    for (Mapping& each : writable) {
      each.offset = kOffsetInMemory + (each.addresses.begin - address);
      Add(each, space);
    }
    return;
  }
}

// Programs unmap a file of data whole. So once other memory takes a part of its place, the rest is free too, and memory
// that mremap moves there must not pass for the file.
void Mapper::UnmapOverlappedFiles(const Mapping& mapping, AddressSpace& space) {
  for (const uint64_t edge : {mapping.addresses.begin, mapping.addresses.end - 1}) {
    const Mapping old = space.Current(edge);
    if (IsDataFile(old) && catalog_[old.object].memory_kind == "file" && old.since_ns < mapping.since_ns &&
        !AreOfOneFile(old.object, mapping.object)) {
      Add(Gap(old.addresses, mapping.since_ns), space);
    }
  }
}

// Parent and child go on compiling into the memory that both have, and each lists its code in a map of its own.
void Mapper::Fork(ProcessMemory& parent, uint32_t child_pid, ProcessMemory& child) {
  size_t copied = 0;
  child.space = parent.space.Inherit(copied);
  added_bytes_ += copied * AddressSpace::kMappingBytes;
  child.program = parent.program;
  child.is_complete = parent.is_complete;
  child.has_growable_file = parent.has_growable_file;
  if (parent.jit_starts == nullptr) return;
  for (const uint64_t start : *parent.jit_starts) {
    Mapping code = child.space.Current(start);
    if (code.object == kNoObject) continue;
    Object object = catalog_[code.object];
    if (!object.jit || object.jit->pid == child_pid) continue;
    object.jit = JitCode{child_pid, object.jit->ancestor != 0 ? object.jit->ancestor : object.jit->pid};
    code.object = Intern(std::move(object));
    Add(code, child.space);
    NoteJitCode(start, child);
  }
}

// Whatever the skipped records may have replaced is no longer known.
void Mapper::Skip(uint64_t time_ns, const perf::SkippedMmaps& skipped, ProcessMemory& memory) {
  bool has_files = skipped.has_files;
  memory.space.ForEachIn({skipped.start, skipped.end}, [&](const Mapping& part) {
    const bool is_file = IsDataFile(part);
    if (!is_file && !(skipped.has_files && part.object == anonymous_)) return;
    has_files = true;
    Add(Gap(part.addresses, std::max(time_ns, part.since_ns)), memory.space);
  });
  memory.has_new_file |= has_files;
  if (has_files) SetComplete(false, memory);
}

bool Mapper::Agrees(const perf::Mmap& mmap, const Mapping& part, uint32_t pid) {
  if (part.object == kNoObject) return false;
  const Object& known = catalog_[part.object];
  if (known.jit && known.jit->pid != pid) return false;
  const ObjectId seen = mmap.path.empty() && !mmap.executable ? anonymous_ : ObjectOf(mmap, 0);
  if (seen == kNoObject) return false;
  if (part.executable && mmap.executable && known.file && !known.jit && catalog_[seen].jit) return true;  // A copy.
  if (!catalog_[seen].file) return known.name == catalog_[seen].name && (!mmap.executable || part.executable);
  const bool has_same_offsets =
      part.offset >= kOffsetInMemory || part.offset - part.addresses.begin == mmap.file_offset - mmap.start;
  return known.file && known.file->IsSameFile(*catalog_[seen].file) && has_same_offsets;
}

size_t Mapper::CountDifferences(const perf::Maps& maps, const AddressSpace& space) {
  return std::ranges::count_if(
      maps.mappings, [&](const perf::Mmap& mmap) { return !Agrees(mmap, space.Current(mmap.start), maps.task.pid); });
}

void Mapper::Reconcile(const perf::Maps& maps, ObjectId command, ProcessMemory& memory) {
  AddressSpace& space = memory.space;
  bool is_new_pattern = false;
  if (space.empty()) {
    const auto pattern = patterns_.find(command);
    is_new_pattern = pattern == patterns_.end() || CountDifferences(maps, pattern->second) > maps.mappings.size() / 2;
    if (!is_new_pattern) space.Reset(pattern->second);
  }

  // Corrections hold for all samples that have not been counted yet, and so have the time 0.
  const auto is_newer = [&](const Mapping& part) { return part.since_ns > maps.as_of_ns; };
  const auto unmap = [&](Interval gap) {
    space.ForEachIn(gap, [&](const Mapping& part) {
      if (part.object != kNoObject && !is_newer(part)) Add(Gap(part.addresses, 0), space);
    });
  };
  uint64_t end = 0;
  for (const perf::Mmap& mmap : maps.mappings) {
    const Interval addresses = Span(mmap);
    if (addresses.begin < end || addresses.begin == addresses.end) continue;  // The list changed as it was read.
    unmap({std::exchange(end, addresses.end), addresses.begin});
    bool agrees = true;
    bool has_changed = false;
    space.ForEachIn(addresses, [&](const Mapping& part) {
      agrees = agrees && Agrees(mmap, part, maps.task.pid);
      has_changed |= is_newer(part);
    });
    if (!agrees && !has_changed) Map(0, mmap, memory);
  }
  unmap({.begin = end});

  memory.has_new_file = false;
  memory.has_growable_file = std::ranges::any_of(maps.mappings, IsGrowableFile);
  SetComplete(true, memory);
  if (!is_new_pattern) return;
  if (patterns_.size() == kMaxPatterns) patterns_.clear();
  size_t unused = 0;
  patterns_[command] = space.Inherit(unused);
}

void Mapper::Sweep(const std::vector<bool>& in_use) {
  recent_.clear();
  patterns_.clear();
  for (size_t id = 0; id < is_binary_.size(); ++id) is_binary_[id] = is_binary_[id] && in_use[id];
}

}  // namespace memd
