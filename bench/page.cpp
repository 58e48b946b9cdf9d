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

std::size_t Page::marker_of(const std::string& name) const {
  return std::min(text_.find("<!-- " + name + " -->"), text_.find("<!-- " + name + ": "));
}

bool Page::mentions(const std::string& name) const {
  return marker_of(name) != std::string::npos ||
         text_.find("`" + name.substr(0, name.find('/')) + "`") != std::string::npos;
}

void Page::replace(const std::string& name, const std::vector<Cells>& rows) {
  const std::size_t marker = marker_of(name);
  if (marker == std::string::npos) return;
  const std::size_t end = text_.find("<!-- end of " + name + " -->", marker);
  if (end == std::string::npos) throw Error(path_ + " lacks the marker that ends " + name);
  const std::size_t start = text_.find(" -->", marker);
  const std::size_t colon = text_.find(": ", marker);
  const std::string wanted = colon < start ? text_.substr(colon + 2, start - colon - 2) : "";
  std::string table = " -->\n\n" + line_of(rows[0]) + line_of(Cells(rows[0].size(), "---"));
  for (std::size_t i = 1; i < rows.size(); ++i) {
    if (rows[i][0].find(wanted) != std::string::npos) table += line_of(rows[i]);
  }
  text_.replace(start, end - start, table + "\n");
}

void Page::save() const { tools::File(path_, "wb").write(text_); }

}  // namespace tokendraw::bench
