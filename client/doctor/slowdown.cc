#include "client/doctor/slowdown.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>

#include "absl/strings/str_format.h"

namespace memd {
namespace {

constexpr int kPairs = 12;
// Of 12 sorted values, the third from each end bound their median with 96% confidence.
constexpr size_t kBoundIndex = 2;
constexpr std::chrono::milliseconds kSlice{40};
constexpr uint64_t kLeastSamples = 30;

double MedianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

absl::Duration ThreadTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::DurationFromTimespec(time);
}

// By the wall clock, since the kernel may leave interrupts out of CPU time. The median ignores the steps during which
// another program had the CPU.
double TimeOfStep(absl::FunctionRef<void()> step) {
  using std::chrono::steady_clock;
  std::vector<double> seconds;
  const steady_clock::time_point end = steady_clock::now() + kSlice;
  do {
    const steady_clock::time_point start = steady_clock::now();
    step();
    seconds.push_back(std::chrono::duration<double>(steady_clock::now() - start).count());
  } while (steady_clock::now() < end);
  return MedianOf(std::move(seconds));
}

}  // namespace

void MeasureSlowdown(absl::FunctionRef<void()> step, SamplingSwitch set_sampling, Slowdown& slowdown) {
  for (int pair = 0; pair < kPairs; ++pair) {
    set_sampling(false);
    const double without = TimeOfStep(step);
    set_sampling(true);
    const absl::Duration before = ThreadTime();
    slowdown.ratios.push_back(TimeOfStep(step) / without);
    slowdown.sampled_cpu_time += ThreadTime() - before;
  }
}

Finding JudgeSlowdown(const Slowdown& slowdown, uint64_t samples, double default_samples_per_second) {
  if (samples < kLeastSamples || slowdown.ratios.size() < kPairs) {
    return {
        "slowdown", Finding::Verdict::kSkipped,
        absl::StrFormat("%s gave only %d samples, which is too few to tell their cost", slowdown.workload, samples)};
  }
  std::vector<double> percents;
  for (const double ratio : slowdown.ratios) percents.push_back(100 * (ratio - 1));
  std::ranges::sort(percents);
  const double median = MedianOf(percents);
  const double rate = static_cast<double>(samples) / absl::ToDoubleSeconds(slowdown.sampled_cpu_time);
  const double scale = default_samples_per_second / rate;
  return {"slowdown", Finding::Verdict::kOk,
          absl::StrFormat(
              "%s: %.2f%% at the default %.0f samples a second (95%% sure: %.2f%% to %.2f%%), from %.1f%% at %.0f",
              slowdown.workload, median * scale, default_samples_per_second, percents[kBoundIndex] * scale,
              percents[percents.size() - 1 - kBoundIndex] * scale, median, rate)};
}

}  // namespace memd
