#include "client/explain/findings.h"

#include "profile/explain/explain.h"
#include "profile/explain/source_names.h"

namespace memd {
namespace {

absl::string_view OrUnknown(const std::string& value) { return value.empty() ? kUnknownText : value; }

class DebugNames final : public SourceNames {
 public:
  explicit DebugNames(DebugBackend& backend) : backend_(backend) {}

  std::string FieldOf(const Site& site) override {
    const Op op = site.is_store() ? Op::kStore : Op::kLoad;
    return backend_.keys()
        .NameOf({OrUnknown(site.data()), OrUnknown(site.binary_daddr()), OrUnknown(site.code()),
                 OrUnknown(site.binary()), op})
        .field;
  }
  std::string SourceLineOf(const Site& site) override {
    return backend_.keys().SourceLineOf(site.code(), site.binary());
  }
  TypeProfiler& types() override { return backend_; }

 private:
  DebugBackend& backend_;
};

v1::ExplainRequest RequestFor(const v1::QueryRequest& query, const FindingsOptions& options) {
  v1::ExplainRequest request;
  *request.mutable_query() = query;
  request.set_no_comparison(!options.compares || options.baseline != nullptr);
  return request;
}

}  // namespace

absl::StatusOr<v1::ExplainReport> AskFindings(const v1::QueryRequest& query, DebugBackend& backend,
                                              const FindingsOptions& options) {
  DebugNames names(backend);
  return Explain(RequestFor(query, options), backend,
                 {options.address, &names, options.baseline, options.baseline_address});
}

void ExpectFindings(const v1::QueryRequest& query, Backend& backend, const FindingsOptions& options) {
  ExpectExplain(RequestFor(query, options), backend);
}

}  // namespace memd
