// memd.v1.Analyzer.

#pragma once

#include "daemon/serve/history_backend.h"
#include "daemon/serve/rpc.h"
#include "profile/analysis/analyses.h"
#include "profile/explain/explain.h"
#include "proto/analysis.grpc.pb.h"

namespace memd {

class AnalyzerService final : public v1::Analyzer::Service {
 public:
  explicit AnalyzerService(Served& served) : served_(served) {}

 private:
  using Context = grpc::ServerContext;
  using Request = v1::AnalysisRequest;

  template <typename Analyze, typename Report>
  grpc::Status Run(Analyze analyze, Context& context, const auto& request, Report& out) {
    Rpc call(served_, context);
    return ToGrpc(call.Query([&] {
      HistoryBackend backend(call);
      absl::StatusOr<Report> report = analyze(request, backend);
      if (report.ok()) out.Swap(&*report);
      return report.status();
    }));
  }

  grpc::Status Explain(Context* context, const v1::ExplainRequest* request, v1::ExplainReport* out) override {
    const auto analyze = [](const v1::ExplainRequest& asked, Backend& backend) {
      return memd::Explain(asked, backend);
    };
    return Run(analyze, *context, *request, *out);
  }
  grpc::Status Sharing(Context* context, const Request* request, v1::SharingReport* out) override {
    return Run(AnalyzeSharing, *context, *request, *out);
  }
  grpc::Status Latency(Context* context, const Request* request, v1::LatencyReport* out) override {
    return Run(AnalyzeLatency, *context, *request, *out);
  }
  grpc::Status Tlb(Context* context, const Request* request, v1::TlbReport* out) override {
    return Run(AnalyzeTlb, *context, *request, *out);
  }
  grpc::Status Numa(Context* context, const Request* request, v1::NumaReport* out) override {
    return Run(AnalyzeNuma, *context, *request, *out);
  }
  grpc::Status Instructions(Context* context, const Request* request, v1::InstructionReport* out) override {
    return Run(AnalyzeInstructions, *context, *request, *out);
  }
  grpc::Status Diff(Context* context, const v1::DiffRequest* request, v1::DiffReport* out) override {
    const auto analyze = [](const v1::DiffRequest& sides, Backend& both) { return AnalyzeDiff(sides, both, both); };
    return Run(analyze, *context, *request, *out);
  }

  Served& served_;
};

}  // namespace memd
