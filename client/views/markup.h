// The pieces of HTML and SVG that the page is made of. Each escapes the text that it is given.

#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/render/page.h"

namespace memd {

std::string EscapeHtml(absl::string_view text);

// `style` is a class of the page's style sheet, or empty.
std::string Element(absl::string_view tag, absl::string_view text, absl::string_view style = "");
// `charts` are HTML, and go at the ends of their rows.
std::string TableHtml(const Page::Block& table, const std::vector<std::string>& charts = {});
std::string PageHtml(const Page& page);

// Sizes are in the units of an SVG's own box, which are about a pixel each.
namespace svg {

struct Box {
  double x, y, width, height;
};

// The grey for cost that belongs to no named part. The other colours are 0 to 6, as in Partition::Part::color.
inline constexpr size_t kRestColor = 7;

std::string Rect(Box box, size_t color, absl::string_view tip);
// `anchor` is "start", "middle" or "end".
std::string Label(double x, double y, const char* anchor, absl::string_view text);
std::string Rule(double x1, double y1, double x2, double y2);
// `content` is made of the above.
std::string Picture(double width, double height, absl::string_view description, const std::string& content);

}  // namespace svg
}  // namespace memd
