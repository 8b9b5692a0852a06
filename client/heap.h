#pragma once

namespace memd {

// Has malloc() serve its first few dozen megabytes from huge pages. Most of what memctl allocates is written once, and
// faulting it in by small pages takes a tenth of a question's time.
void StartHeapOnHugePages();

}  // namespace memd
