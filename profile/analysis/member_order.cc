#include "profile/analysis/member_order.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/list_text.h"

namespace memd {
namespace {

using Place = MemberOrder::Place;
using Position = MemberProfile::Position;

// A member is hot from this share of the struct's cost on, in percent, and from this many samples.
constexpr double kHotPercent = 1;
constexpr uint64_t kLeastHotSamples = 2;
// The advice names this many members, so that it stays one sentence.
constexpr size_t kMostNamed = 6;

uint64_t RoundUp(uint64_t bytes, uint64_t alignment) {
  alignment = std::max<uint64_t>(alignment, 1);
  return (bytes + alignment - 1) / alignment * alignment;
}

Measures UseOf(const MemberProfile& member) {
  Measures use = member.all;
  return use += member.reached;
}

// Puts members one after another, as a compiler would.
class Packer {
 public:
  Packer(const TypeProfile& type, uint32_t line_bytes) : type_(type), line_bytes_(line_bytes) {}

  void PutAt(size_t member, uint64_t offset, bool starts_line = false) {
    places_.push_back({member, offset, starts_line});
    end_ = std::max(end_, offset + type_.members[member].bytes);
  }
  void Put(size_t member, bool starts_line = false) {
    const uint64_t alignment = type_.members[member].alignment;
    PutAt(member, RoundUp(end_, starts_line ? std::max(alignment, line_bytes_) : alignment), starts_line);
    has_aligned_ |= starts_line;
  }
  // In their order, except that a later one goes first if that fills the hole before an earlier one.
  void PutAll(std::vector<size_t> members) {
    while (!members.empty()) {
      const uint64_t hole_end = RoundUp(end_, type_.members[members.front()].alignment);
      auto next = hole_end == end_ ? members.end() : std::ranges::find_if(members, [&](size_t each) {
        return RoundUp(end_, type_.members[each].alignment) + type_.members[each].bytes <= hole_end;
      });
      if (next == members.end()) next = members.begin();
      Put(*next);
      members.erase(next);
    }
  }

  const std::vector<Place>& places() const { return places_; }
  uint64_t bytes() const { return RoundUp(end_, std::max(type_.alignment, has_aligned_ ? line_bytes_ : 1)); }

 private:
  const TypeProfile& type_;
  const uint64_t line_bytes_;
  std::vector<Place> places_;
  uint64_t end_ = 0;
  bool has_aligned_ = false;
};

class Proposer {
 public:
  Proposer(const TypeProfile& type, uint32_t line_bytes) : type_(type), line_bytes_(line_bytes) {}

  MemberOrder Propose() const {
    MemberOrder order{.bytes = type_.bytes};
    for (size_t i = 0; i < type_.members.size(); ++i) {
      order.places.push_back({i, type_.members[i].offset});
      if (IsHot(i)) order.hot.push_back(i);
      if (type_.members[i].writer_group != 0) order.contended.push_back(i);
    }
    order.hot_lines_before = order.hot_lines_after = HotLines(order.places);
    order.shared_lines_before = order.shared_lines_after = SharedLines(order.places, order.bytes);

    const Packer packed = Pack();
    const uint32_t hot_lines = HotLines(packed.places()), shared_lines = SharedLines(packed.places(), packed.bytes());
    if (std::pair(shared_lines, hot_lines) < std::pair(order.shared_lines_before, order.hot_lines_before)) {
      order.places = packed.places();
      order.bytes = packed.bytes();
      order.hot_lines_after = hot_lines;
      order.shared_lines_after = shared_lines;
    }
    order.advice = AdviceFor(order);
    return order;
  }

 private:
  bool IsHot(size_t member) const {
    const Measures use = UseOf(type_.members[member]);
    return type_.members[member].writer_group == 0 && use.kept_samples() >= kLeastHotSamples &&
           use.CostShare(type_.total).value >= kHotPercent;
  }

  // An access to a large member, such as an array, touches one of its lines. The first stands for that one.
  std::pair<uint64_t, uint64_t> LinesOf(const Place& place) const {
    const uint64_t bytes = type_.members[place.member].bytes;
    const uint64_t last = place.offset + (bytes == 0 || bytes > line_bytes_ ? 0 : bytes - 1);
    return {place.offset / line_bytes_, last / line_bytes_};
  }

  uint32_t HotLines(const std::vector<Place>& places) const {
    std::set<uint64_t> lines;
    uint32_t large = 0;
    for (const Place& place : places) {
      if (!IsHot(place.member)) continue;
      if (type_.members[place.member].bytes > line_bytes_) {
        ++large;  // Wherever it lies, most accesses to it are on a line of its own.
      } else {
        lines.insert({LinesOf(place).first, LinesOf(place).second});
      }
    }
    return lines.size() + large;
  }

  uint32_t SharedLines(const std::vector<Place>& places, uint64_t bytes) const {
    std::map<uint64_t, std::set<uint32_t>> groups;  // Of the sampled members on each line. Readers are group 0.
    for (const Place& place : places) {
      const MemberProfile& member = type_.members[place.member];
      if (member.writer_group == 0 && UseOf(member).samples == 0) continue;
      for (const uint64_t line : {LinesOf(place).first, LinesOf(place).second})
        groups[line].insert(member.writer_group);
    }
    // Unless the struct fills whole lines, its neighbour in an array shares them.
    const bool has_neighbours = bytes % line_bytes_ != 0;
    return std::ranges::count_if(groups, [&](const auto& line) {
      return *line.second.rbegin() != 0 && (line.second.size() > 1 || has_neighbours);
    });
  }

  // The costliest bytes go first, so that they share the first line. Each line's members are then sorted by alignment.
  std::vector<size_t> ByCost(std::vector<size_t> members) const {
    const auto density = [&](size_t each) {
      const MemberProfile& member = type_.members[each];
      return std::tuple(member.bytes <= line_bytes_, IsHot(each),
                        UseOf(member).CostShare(type_.total).value / static_cast<double>(member.bytes + 1));
    };
    std::ranges::stable_sort(members, std::ranges::greater(), density);
    for (auto begin = members.begin(); begin != members.end();) {
      auto end = begin + 1;
      for (uint64_t bytes = type_.members[*begin].bytes; end != members.end(); ++end) {
        bytes += type_.members[*end].bytes;
        if (bytes > line_bytes_ || IsHot(*end) != IsHot(*begin)) break;
      }
      std::sort(begin, end, [&](size_t a, size_t b) {
        return std::pair(type_.members[b].alignment, a) < std::pair(type_.members[a].alignment, b);
      });
      begin = end;
    }
    return members;
  }

  Packer Pack() const {
    Packer packer(type_, line_bytes_);
    std::vector<size_t> sampled, others, last;
    std::map<uint32_t, std::vector<size_t>> contended;
    for (size_t i = 0; i < type_.members.size(); ++i) {
      const MemberProfile& member = type_.members[i];
      if (member.position == Position::kFirst) {
        packer.PutAt(i, member.offset);
      } else if (member.position == Position::kLast) {
        last.push_back(i);
      } else if (member.writer_group != 0) {
        contended[member.writer_group].push_back(i);
      } else {
        (UseOf(member).samples > 0 ? sampled : others).push_back(i);
      }
    }
    std::vector<size_t> uncontended = ByCost(std::move(sampled));
    uncontended.insert(uncontended.end(), others.begin(), others.end());
    packer.PutAll(std::move(uncontended));
    for (const auto& [group, members] : contended) {
      for (const size_t member : members) packer.Put(member, /*starts_line=*/member == members.front());
    }
    for (const size_t member : last) packer.Put(member, /*starts_line=*/!contended.empty());
    return packer;
  }

  std::string NamesOf(const std::vector<size_t>& members) const {
    std::vector<std::string> names;
    for (const size_t member : members) names.push_back(type_.members[member].name);
    return ListText(names, kMostNamed);
  }

  std::string AdviceFor(const MemberOrder& order) const {
    std::vector<std::string> sentences;
    if (order.hot_lines_after < order.hot_lines_before) {
      const char* const form = order.hot.size() == 1 ? " first: it lies on " : " together: they lie on ";
      sentences.push_back(absl::StrCat("Put ", NamesOf(order.hot), form, order.hot_lines_before,
                                       " cache lines, and would fit in ", order.hot_lines_after, "."));
    }
    if (order.shared_lines_after < order.shared_lines_before) {
      std::vector<size_t> aligned;
      for (const Place& place : order.places) {
        if (place.starts_line) aligned.push_back(place.member);
      }
      sentences.push_back(
          absl::StrCat("Declare ", NamesOf(aligned), " with alignas(", line_bytes_,
                       "), so that what one thread writes shares no cache line with what another uses."));
    }
    if (!sentences.empty()) return absl::StrJoin(sentences, " ");
    if (type_.total.samples == 0) return "No access to it was sampled.";
    if (!order.contended.empty()) {
      return absl::StrCat("No order helps: the false sharing is within ", NamesOf(order.contended),
                          ". Give each thread's part of it a cache line of its own.");
    }
    if (order.hot.empty()) return "Too few accesses were sampled to propose an order; ask for a longer time.";
    return "No other order would put its hot members on fewer cache lines.";
  }

  const TypeProfile& type_;
  const uint32_t line_bytes_;
};

}  // namespace

MemberOrder ProposeOrder(const TypeProfile& type, uint32_t line_bytes) { return Proposer(type, line_bytes).Propose(); }

}  // namespace memd
