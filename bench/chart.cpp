#include "chart.h"

#include <cmath>

#include "io/text.h"
#include "report.h"

namespace tokendraw::bench {
namespace {

using tools::format;

constexpr int kWidth = 720;
constexpr int kLeft = 130;
constexpr int kTop = 60;
constexpr int kPitch = 36;
constexpr int kDecades = 5;
constexpr double kDecadeWidth = 105;
constexpr const char* kOurs = "#1f6feb";
constexpr const char* kTheirs = "#a8b0b9";

std::string text(double x, int y, const char* anchor, const std::string& words) {
  return format("<text x='%.0f' y='%d' text-anchor='%s'>%s</text>\n", x, y, anchor, words.c_str());
}

std::string box(double x, int y, double width, int height, const char* colour) {
  return format("<rect x='%.0f' y='%d' width='%.0f' height='%d' fill='%s'/>\n", x, y, width, height,
                colour);
}

std::string bar(int y, double microseconds, const char* colour, const std::string& note) {
  const double length = kDecadeWidth * std::log10(std::fmax(microseconds, 1));
  return box(kLeft, y, length, 13, colour) +
         text(kLeft + length + 5, y + 11, "start", number(microseconds) + note);
}

}  // namespace

std::string chart_svg(const std::vector<Bar>& bars) {
  const int bottom = kTop + kPitch * static_cast<int>(bars.size());
  std::string svg = format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "
      "font-size='12'>\n",
      kWidth, bottom + 30);
  svg += box(0, 0, kWidth, bottom + 30, "white");
  svg += text(kLeft, 20, "start", "Microseconds for a cold step on 250,002 logits, on one thread");
  svg += box(kLeft, 31, 12, 12, kOurs) + text(kLeft + 17, 41, "start", "tokendraw");
  svg += box(kLeft + 110, 31, 12, 12, kTheirs) + text(kLeft + 127, 41, "start", "llama.cpp");
  for (int decade = 0; decade <= kDecades; ++decade) {
    const double x = kLeft + decade * kDecadeWidth;
    svg += box(x, kTop - 6, 1, bottom - kTop + 6, "#e4e7eb");
    svg += text(x, bottom + 16, "middle", format("%.0f", std::pow(10, decade)));
  }
  int y = kTop;
  for (const Bar& pair : bars) {
    const double ratio = pair.llama_cpp_us / pair.tokendraw_us;
    svg += text(kLeft - 10, y + 17, "end", pair.label);
    svg += bar(y, pair.tokendraw_us, kOurs, " (" + number(ratio) + " times faster)");
    svg += bar(y + 14, pair.llama_cpp_us, kTheirs, "");
    y += kPitch;
  }
  return svg + "</svg>\n";
}

}  // namespace tokendraw::bench
