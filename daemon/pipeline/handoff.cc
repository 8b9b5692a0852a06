#include "daemon/pipeline/handoff.h"

#include <utility>

#include "profile/schema/ledger.h"

namespace memd {

void Handoff::Send(Delivery delivery) {
  const size_t queued_bytes = queued_bytes_.load(std::memory_order_relaxed);
  if (options_.may_wait) {
    queue_.WaitUntilBelow(1);
  } else if (queue_.full() || queued_bytes > options_.max_bytes) {
    for (const Tally& tally : delivery.tallies) discarded_ += tally.ledger;
    return;
  } else if (queued_bytes > options_.max_bytes / 2) {
    for (Tally& tally : delivery.tallies) {
      while (tally.tables.size() > options_.essential_tables) tally.tables.pop_back();
    }
  }
  if (discarded_.ByteSizeLong() > 0 && !delivery.tallies.empty()) {
    discarded_.set_overrun(discarded_.decoded());
    discarded_.clear_decoded();
    delivery.tallies.front().ledger += std::exchange(discarded_, {});
  }
  queued_bytes_.fetch_add(delivery.bytes(), std::memory_order_relaxed);
  queue_.Push(std::make_unique<Delivery>(std::move(delivery)));
}

std::unique_ptr<Delivery> Handoff::Receive() {
  std::unique_ptr<Delivery> delivery = queue_.Pop();
  if (delivery != nullptr) queued_bytes_.fetch_sub(delivery->bytes(), std::memory_order_relaxed);
  return delivery;
}

}  // namespace memd
