#include "profile/query/stream_part.h"

namespace memd {

absl::Status SendStreamPart(const v1::Answer& part, bool late, const std::string& cursor, WatchSink sink) {
  v1::WatchResponse response;
  response.set_late(late);
  response.set_cursor(cursor);
  // The response only borrows the part, and the sink cannot change it. A copy would allocate for every value.
  response.unsafe_arena_set_allocated_answer(const_cast<v1::Answer*>(&part));
  absl::Status status = sink(response);
  response.unsafe_arena_release_answer();
  return status;
}

}  // namespace memd
