#pragma once

#include <string>
#include <vector>

namespace tokendraw::bench {

struct Bar {
  std::string label;
  double tokendraw_us;
  double llama_cpp_us;
};

// A pair of bars for each case, on a logarithmic scale.
std::string chart_svg(const std::vector<Bar>& bars);

}  // namespace tokendraw::bench
