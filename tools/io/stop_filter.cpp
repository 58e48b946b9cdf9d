#include "io/stop_filter.h"

#include <algorithm>

namespace tokendraw::tools {

StopFilter::StopFilter(std::vector<std::string> stops) : stops_(std::move(stops)) {
  std::erase(stops_, "");
}

std::string StopFilter::push(std::string_view bytes) {
  const std::string text = finish().append(bytes);
  std::size_t end = std::string::npos;
  for (const std::string& stop : stops_) end = std::min(end, text.find(stop));
  stopped_ = end != std::string::npos;
  if (stopped_) return text.substr(0, end);

  for (end = 0; end < text.size(); ++end) {
    const auto may_start_here = [&](const std::string& stop) {
      return stop.starts_with(std::string_view(text).substr(end));
    };
    if (std::ranges::any_of(stops_, may_start_here)) break;
  }
  held_ = text.substr(end);
  return text.substr(0, end);
}

}  // namespace tokendraw::tools
