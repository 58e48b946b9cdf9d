// benchmarks.md, whose tables lie between the markers <!-- NAME --> and <!-- end of NAME -->.
#pragma once

#include <string>
#include <vector>

namespace tokendraw::bench {

using Cells = std::vector<std::string>;

class Page {
 public:
  explicit Page(std::string path);

  // Replaces a table, if the page has markers for it. The first row holds the headings. Goals are
  // left out: they belong to the benchmark's own output.
  void replace(const std::string& name, const std::vector<Cells>& rows);
  void save() const;

 private:
  std::string path_;
  std::string text_;
};

}  // namespace tokendraw::bench
