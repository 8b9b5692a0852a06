// The analyses for people.

#pragma once

#include "client/render/page.h"
#include "proto/analysis.pb.h"

namespace memd {

Page PageOf(const v1::SharingReport& report);
Page PageOf(const v1::LatencyReport& report);
Page PageOf(const v1::TlbReport& report);
Page PageOf(const v1::NumaReport& report);
Page PageOf(const v1::InstructionReport& report);
Page PageOf(const v1::DiffReport& report);

}  // namespace memd
