// benchmarks.md, whose tables lie between the markers <!-- NAME --> and <!-- end of NAME -->.
// After the marker <!-- NAME: TEXT -->, a table has only the cases whose names hold that text.
#pragma once

#include <string>
#include <vector>

namespace tokendraw::bench {

using Cells = std::vector<std::string>;

class Page {
 public:
  explicit Page(std::string path);

  // Whether the page has markers for the table, or names it or its family in backquotes.
  [[nodiscard]] bool mentions(const std::string& name) const;

  // Replaces a table, if the page has markers for it. The first row holds the headings. Goals are
  // left out: they belong to the benchmark's own output.
  void replace(const std::string& name, const std::vector<Cells>& rows);
  void save() const;

 private:
  [[nodiscard]] std::size_t marker_of(const std::string& name) const;

  std::string path_;
  std::string text_;
};

}  // namespace tokendraw::bench
