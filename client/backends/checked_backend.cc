#include "client/backends/checked_backend.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/render/ledger_text.h"
#include "profile/query/name_filter.h"
#include "profile/schema/abilities.h"

namespace memd {

absl::Status CheckedBackend::CheckFilters(const v1::Source& source) const {
  for (const v1::Filter& filter : typed_.filters()) {
    if (CanTell(source.abilities(), KeyNamed(filter.key())) || filter.has_exclude() ||
        absl::EqualsIgnoreCase(filter.value(), kUnknownText))
      continue;
    return absl::FailedPreconditionError(absl::StrCat(CannotTellKey(source, filter.key()), ", so --filter ",
                                                      FilterText(filter), " would match nothing"));
  }
  return absl::OkStatus();
}

// A watchpoint's hit counts writes and a timer sample counts time, so no answer may add up both.
absl::Status CheckedBackend::CheckSums(const v1::Source& source) const {
  RETURN_IF_ERROR(CheckFilters(source));
  if (source.abilities().cost() != v1::Abilities::COST_CPU_TIME) return absl::OkStatus();
  for (const std::string& key : typed_.keys()) {
    if (KeyNamed(key)->kind == Key::Kind::kEvents) return absl::FailedPreconditionError(CannotTellKey(source, key));
  }
  const auto watches = std::ranges::count_if(typed_.filters(), IsFilterForWatch);
  if (watches == 0 || watches == std::ranges::count(typed_.filters(), "op", &v1::Filter::key)) return absl::OkStatus();
  return absl::InvalidArgumentError("op=watch counts writes and the other operations count time; ask for them apart");
}

absl::Status CheckedBackend::Query(const v1::QueryRequest& request, AnswerSink sink) {
  return inner().Query(request, [&](const v1::Answer& part, bool last) {
    RETURN_IF_ERROR(CheckSums(part.summary().source()));
    return sink(part, last);
  });
}

absl::Status CheckedBackend::Watch(const v1::WatchRequest& request, WatchSink sink) {
  return inner().Watch(request, [&](const v1::WatchResponse& response) {
    RETURN_IF_ERROR(CheckSums(response.answer().summary().source()));
    return sink(response);
  });
}

absl::Status CheckedBackend::ListSamples(const v1::SamplesRequest& request, SamplesSink sink) {
  // A daemon's stream does not name its source, and a recording's does so at its end.
  if (!typed_.filters().empty() && !HasAddresses() && !HasManyHosts()) {
    ASSIGN_OR_RETURN(const v1::Status status, GetStatus());
    RETURN_IF_ERROR(CheckFilters(status.source()));
  }
  return inner().ListSamples(request, [&](const v1::Samples& samples) {
    RETURN_IF_ERROR(CheckFilters(samples.summary().source()));
    return sink(samples);
  });
}

}  // namespace memd
