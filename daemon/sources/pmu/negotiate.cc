#include "daemon/sources/pmu/negotiate.h"

#include <algorithm>
#include <cerrno>

#include "base/status_macros.h"

namespace memd {
namespace {

// Whether asking for less might help.
bool IsAboutTheRequest(const absl::Status& status) {
  constexpr int kErrors[] = {EINVAL, EOPNOTSUPP, EACCES, EPERM, E2BIG};
  return std::ranges::count(kErrors, ErrnoOf(status)) > 0;
}

}  // namespace

absl::StatusOr<OpenEvent> Open(Opener& opener, const EventPlan& plan, uint32_t cpu) {
  OpenEvent open;
  perf::Attr attr = plan.attr;
  if (plan.leader) {
    perf::Attr head = *plan.leader;
    head.flags |= perf::flag::kDisabled;
    ASSIGN_OR_RETURN(Fd leader, opener.OpenEvent(head, cpu, nullptr));
    open.leader = std::move(leader);
  } else {
    attr.flags |= perf::flag::kDisabled;
  }
  ASSIGN_OR_RETURN(Fd event, opener.OpenEvent(attr, cpu, plan.leader ? &open.leader : nullptr));
  open.event = std::move(event);
  return open;
}

absl::Status Negotiate(Opener& opener, uint32_t cpu, EventPlan& plan, std::vector<std::string>& losses) {
  std::vector<bool> applied(plan.fallbacks.size(), false);
  const auto reduced = [&] {
    EventPlan less{plan.name, plan.attr, plan.op, plan.leader};
    for (size_t i = 0; i < applied.size(); ++i) {
      if (applied[i]) plan.fallbacks[i].apply(less.attr);
    }
    return less;
  };
  const auto attempt = [&] { return Open(opener, reduced(), cpu).status(); };

  // The kernel does not say what it objects to. So give up everything, and win back one thing at a time.
  if (absl::Status whole = attempt(); !whole.ok()) {
    if (!IsAboutTheRequest(whole)) return whole;
    applied.flip();
    RETURN_IF_ERROR(attempt());
    for (size_t i = 0; i < applied.size(); ++i) {
      applied[i] = false;
      const absl::Status status = attempt();
      if (!status.ok() && !IsAboutTheRequest(status)) return status;
      applied[i] = !status.ok();
    }
  }
  for (size_t i = 0; i < applied.size(); ++i) {
    const std::string& loss = plan.fallbacks[i].loss;
    if (applied[i] && !loss.empty() && std::ranges::count(losses, loss) == 0) losses.push_back(loss);
  }
  plan = reduced();
  return absl::OkStatus();
}

}  // namespace memd
