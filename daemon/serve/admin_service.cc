#include "daemon/serve/admin_service.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "daemon/serve/rpc.h"
#include "profile/query/listing.h"

namespace memd {
namespace {

constexpr absl::Duration kLongestPause = absl::Hours(24);
constexpr absl::Duration kLongestBoost = absl::Hours(1);
constexpr uint32_t kDefaultBoost = 10, kHighestBoost = 100;
constexpr uint64_t kMaxUnsettledRows = 30'000;

absl::Status CheckControl(const Served& served, absl::string_view what, absl::Duration length, absl::Duration longest) {
  if (served.control == nullptr) return absl::FailedPreconditionError(absl::StrCat("a replay has no PMU to ", what));
  if (length >= absl::ZeroDuration() && length <= longest) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("a ", what, " lasts at most ", absl::FormatDuration(longest)));
}

absl::Status Await(const Served& served, uint64_t version) {
  if (served.control->WaitUntilDone(version, absl::Seconds(30))) return absl::OkStatus();
  return absl::InternalError("the sampling thread does not respond; see `memctl status`");
}

absl::Status RunListing(const v1::SamplesRequest& request, Stream<v1::Samples> stream) {
  Served& served = stream.served();
  ASSIGN_OR_RETURN(Listing listing, Listing::Parse(request));
  if (request.has_since() || request.has_until()) {
    return absl::FailedPreconditionError("a daemon keeps no single samples; without a time range it lists new ones");
  }
  const auto send = [&](const v1::Samples& samples) { return stream.Send(samples); };
  SampleTap::Reader reader(served.tap);
  absl::Time settled;
  uint64_t unsettled_rows = 0;
  absl::Status status;
  for (bool ended = false; status.ok() && !ended; status.Update(stream.StillWanted())) {
    SampleTap::Batch batch = reader.Take(kHandlerPoll);
    ended = batch.settled == absl::InfiniteFuture();
    if (ended && listing.released() == 0 && batch.tables.empty() && !served.stopping) {
      return absl::FailedPreconditionError(
          "the replay has ended, and a daemon keeps no single samples; list the file with -i");
    }
    for (const auto& table : std::exchange(batch.tables, {})) listing.Add(*table);  // Sending may take for ever.
    // In a flood, exact order would take too much memory.
    unsettled_rows = (std::exchange(settled, batch.settled) == batch.settled ? unsettled_rows : 0) + batch.rows;
    status = listing.Release(
        unsettled_rows > kMaxUnsettledRows ? kUnknown : std::max<int64_t>(absl::ToUnixNanos(settled), 0), send);
    if (batch.skipped == 0) continue;
    v1::Samples notice;
    notice.set_skipped(batch.skipped);
    status.Update(send(notice));
  }
  return status;
}

absl::Status RunPause(const v1::PauseRequest& request, Stream<v1::PauseResponse> stream) {
  const Served& served = stream.served();
  const absl::Duration length = FromProto(request.length());
  absl::Status status = CheckControl(served, "pause", length, kLongestPause);
  RETURN_IF_ERROR(status);
  if (request.has_length()) {
    status = Await(served, served.control->PauseFor(length));
    return status.ok() ? stream.Send({}) : status;
  }

  const uint64_t version = served.control->AddHolds(1);
  const absl::Cleanup let_go = [&] { served.control->AddHolds(-1); };
  status = Await(served, version);
  if (status.ok()) status = stream.Send({});
  const absl::Duration end = served.clock.Uptime() + kLongestPause;
  for (; status.ok() && served.clock.Uptime() < end; status = stream.StillWanted()) absl::SleepFor(kHandlerPoll / 5);
  return status;
}

}  // namespace

grpc::Status AdminService::ListSamples(grpc::ServerContext* context, const v1::SamplesRequest* request,
                                       grpc::ServerWriter<v1::Samples>* writer) {
  return ToGrpc(RunListing(*request, {served_, *context, *writer}));
}

grpc::Status AdminService::Pause(grpc::ServerContext* context, const v1::PauseRequest* request,
                                 grpc::ServerWriter<v1::PauseResponse>* writer) {
  return ToGrpc(RunPause(*request, {served_, *context, *writer}));
}

grpc::Status AdminService::Boost(grpc::ServerContext* /*context*/, const v1::BoostRequest* request,
                                 v1::BoostResponse* /*response*/) {
  if (!request->has_length() || request->factor() > kHighestBoost) {
    return ToGrpc(
        absl::InvalidArgumentError(absl::StrCat("a boost takes a length, and a factor of at most ", kHighestBoost)));
  }
  const absl::Duration length = FromProto(request->length());
  if (const absl::Status status = CheckControl(served_, "boost", length, kLongestBoost); !status.ok())
    return ToGrpc(status);
  return ToGrpc(
      Await(served_, served_.control->Boost(request->factor() == 0 ? kDefaultBoost : request->factor(), length)));
}

}  // namespace memd
