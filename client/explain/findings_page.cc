#include "client/explain/findings_page.h"

#include "absl/strings/str_cat.h"
#include "client/explain/finding_text.h"

namespace memd {

Page PageOf(const v1::ExplainReport& report) {
  // As wide as "1  ", so that details line up under their title.
  constexpr size_t kIndent = 3;
  Page page;
  if (report.rows().empty()) page.Text(NothingFoundText(report));
  int rank = 0;
  for (const v1::ExplainReport::Finding& finding : report.rows()) {
    page.Title(absl::StrCat(++rank, "  ", TitleOf(finding, report.summary())));
    for (const Detail& detail : DetailsOf(finding)) page.Text(absl::StrCat(detail.label, ": ", detail.text), kIndent);
    page.Command("$ " + finding.command(), kIndent);
  }
  if (!report.changes().empty()) page.Title("WHAT CHANGED");
  for (const v1::ExplainReport::Change& change : report.changes()) page.Text(ChangeText(change), kIndent);
  return page;
}

}  // namespace memd
