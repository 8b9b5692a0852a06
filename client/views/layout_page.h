// A struct's members as they lie now, and in a better order.

#pragma once

#include "client/render/page.h"
#include "proto/layout.pb.h"

namespace memd {

Page LayoutPage(const v1::LayoutReport& report);

}  // namespace memd
