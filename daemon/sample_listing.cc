#include "daemon/sample_listing.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "daemon/naming/namer.h"

namespace memd {

void PlanListing(size_t worker_bytes, const SampleTap& tap, Plan& plan) {
  constexpr size_t kPartForListing = 4;  // The rest is for the tables.
  KeyList keys;
  for (const Key& key : AllKeys()) {
    if (key.is_counted()) keys.push_back(&key);
  }
  plan.max_listed = worker_bytes / kPartForListing / (sizeof(uint64_t) * plan.listing.emplace(keys).words());
  plan.max_listed = std::min<size_t>(plan.max_listed, tap.max_rows());
  plan.wants_listing = [&tap] { return tap.has_readers(); };
}

void PublishListed(const Delivery& delivery, const Plan& plan, Symbolizer& symbolizer, SampleTap& tap) {
  SampleTap::Batch batch{.tables = {}, .settled = delivery.settled};
  const KeyPacker& packer = plan.listing.value();
  for (const Tally& tally : delivery.tallies) {
    const size_t rows = tally.listed.size() / packer.words();
    // Names take far more memory than what they stand for, so they are not made for nobody.
    const bool is_wanted = rows > 0 && tap.HasRoomAfter(batch.rows + rows);
    batch.skipped += tally.unlisted + (is_wanted ? 0 : rows);
    if (!is_wanted) continue;
    SampleNamer namer(packer, symbolizer);
    batch.tables.push_back(
        std::make_shared<Table>(std::move(namer.Name(tally.listed, delivery.catalog, tally.stacks))));
    batch.rows += rows;
  }
  tap.Publish(batch);
}

}  // namespace memd
