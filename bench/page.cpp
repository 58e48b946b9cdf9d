#include "page.h"

#include <algorithm>

#include "io/file.h"
#include "tokendraw/types.h"

namespace tokendraw::bench {
namespace {

std::string line_of(const Cells& cells) {
  std::string line = "|";
  for (const std::string& cell : cells)
    line.append(" ").append(cell, 0, std::min(cell.find(" (<="), cell.find(" (>="))).append(" |");
  return line + "\n";
}

}  // namespace

Page::Page(std::string path) : path_(std::move(path)), text_(tools::File(path_).read_all(1)) {}

void Page::replace(const std::string& name, const std::vector<Cells>& rows) {
  const std::string opening = "<!-- " + name + " -->\n";
  const std::size_t start = text_.find(opening);
  if (start == std::string::npos) return;
  const std::size_t end = text_.find("<!-- end of " + name + " -->", start);
  if (end == std::string::npos) throw Error(path_ + " lacks the marker that ends " + name);
  std::string table = opening + "\n" + line_of(rows[0]) + line_of(Cells(rows[0].size(), "---"));
  for (std::size_t i = 1; i < rows.size(); ++i) table += line_of(rows[i]);
  text_.replace(start, end - start, table + "\n");
}

void Page::save() const { tools::File(path_, "wb").write(text_); }

}  // namespace tokendraw::bench
