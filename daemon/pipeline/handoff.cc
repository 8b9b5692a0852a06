#include "daemon/pipeline/handoff.h"

#include <utility>

#include "profile/schema/ledger.h"

namespace memd {

// Of each table, once naming is behind. A second then takes tens of kilobytes.
constexpr size_t kRowsWhenBehind = 64;
// Single samples are large and are listed only on request, so they give way long before any table does: once one part
// in this many of the queue is full.
constexpr size_t kPartWithListing = 16;

void DropListed(size_t words_each, Delivery& delivery) {
  for (Tally& tally : delivery.tallies) tally.unlisted += std::exchange(tally.listed, {}).size() / words_each;
}

void Handoff::Send(Delivery delivery) {
  const size_t queued_bytes = queued_bytes_.load(std::memory_order_relaxed);
  if (options_.may_wait) {
    queue_.WaitUntilBelow(1);
  } else if (queue_.size() + 2 > kMaxDeliveries || queued_bytes > options_.max_bytes) {
    for (const Tally& tally : delivery.tallies) discarded_ += tally.ledger;
    stretch_has_ended_ |= delivery.ends_stretch;
    return;
  } else if (queued_bytes > 0 && queued_bytes + delivery.bytes() > options_.max_bytes / 2) {
    for (Tally& tally : delivery.tallies) {
      for (size_t i = options_.exact_tables; i < tally.tables.size(); ++i) tally.tables[i].Thin(kRowsWhenBehind);
    }
  }
  if (!options_.may_wait && queued_bytes > options_.max_bytes / kPartWithListing)
    DropListed(options_.listed_words, delivery);
  if (std::exchange(stretch_has_ended_, false)) {
    Push({.tallies = {}, .catalog = delivery.catalog, .source = delivery.source, .ends_stretch = true});
  }
  if (discarded_.ByteSizeLong() > 0 && !delivery.tallies.empty()) {
    discarded_.set_overrun(discarded_.decoded());
    discarded_.clear_decoded();
    delivery.tallies.front().ledger += std::exchange(discarded_, {});
  }
  Push(std::move(delivery));
}

void Handoff::Push(Delivery delivery) {
  queued_bytes_.fetch_add(delivery.bytes(), std::memory_order_relaxed);
  queue_.Push(std::make_unique<Delivery>(std::move(delivery)));
}

std::unique_ptr<Delivery> Handoff::Receive() {
  std::unique_ptr<Delivery> delivery = queue_.Pop();
  if (delivery != nullptr) queued_bytes_.fetch_sub(delivery->bytes(), std::memory_order_relaxed);
  return delivery;
}

}  // namespace memd
