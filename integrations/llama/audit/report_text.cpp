#include <algorithm>
#include <iomanip>
#include <sstream>

#include "audit/audit.h"

namespace tokendraw::audit {
namespace {

using Cells = std::vector<const Cell*>;

template <class Matches>
Cells select(const Cells& cells, Matches matches) {
  Cells selected;
  std::ranges::copy_if(cells, std::back_inserter(selected),
                       [&](const Cell* cell) { return matches(*cell); });
  return selected;
}

// Runs of neighbouring cells with the same key.
template <class Key>
std::vector<Cells> runs_by(const Cells& cells, Key key) {
  std::vector<Cells> runs;
  for (const Cell* cell : cells) {
    if (runs.empty() || key(*runs.back().back()) != key(*cell)) runs.emplace_back();
    runs.back().push_back(cell);
  }
  return runs;
}

bool differs(const Cell& cell) { return is_difference(cell.verdict); }

std::pair<std::string, float> grid_line_of(const Cell& cell) {
  const Settings settings = cell.item.request().settings();
  return {cell.item.row.name, cell.sampler() == "top_p" ? settings.top_p : settings.min_p};
}

void print_grid(std::ostream& out, const Cells& grid) {
  const std::vector<Cells> lines = runs_by(grid, grid_line_of);
  out << "\n  " << std::left << std::setw(6) << grid[0]->sampler() << "min_keep" << std::right;
  for (const Cell* cell : lines[0]) {
    out << std::setw(7) << cell->item.request().settings().min_keep << ' ';
  }
  for (const Cells& line : lines) {
    const auto [profile, p] = grid_line_of(*line[0]);
    out << "\n  " << std::left << std::setw(8) << profile << std::setw(6) << p << std::right;
    for (const Cell* cell : line) {
      std::string counts = std::to_string(cell->first.kept.size());
      if (cell->relation != Relation::equal)
        counts += "/" + std::to_string(cell->second.kept.size());
      out << std::setw(7) << counts << (differs(*cell) ? '*' : ' ');
    }
  }
  const auto count = [&](auto matches) { return select(grid, matches).size(); };
  out << "\n  " << count(differs) << " of " << grid.size() << " differ; "
      << count([](auto& cell) { return cell.relation == Relation::subset; }) << " are subsets; "
      << count([](auto& cell) { return cell.verdict == Verdict::floor; })
      << " lack exactly the floor. The law holds in "
      << count([](auto& cell) { return cell.first.obeys_law; }) << " and in "
      << count([](auto& cell) { return cell.second.obeys_law; }) << ".\n";
}

void print_suites(std::ostream& out, const Cells& cells) {
  out << "\n  suite       cells  on host";
  for (int kind = 0; kind < kVerdicts; ++kind) out << "  " << name_of(static_cast<Verdict>(kind));
  for (const Cells& suite : runs_by(cells, [](auto& cell) { return cell.item.suite; })) {
    out << "\n  " << std::left << std::setw(12) << suite[0]->item.suite << std::right
        << std::setw(5) << suite.size() << std::setw(9)
        << select(suite, [](auto& cell) { return cell.on_host; }).size();
    for (int kind = 0; kind < kVerdicts; ++kind) {
      const auto verdict = static_cast<Verdict>(kind);
      out << std::setw(static_cast<int>(name_of(verdict).size()) + 2)
          << select(suite, [&](auto& cell) { return cell.verdict == verdict; }).size();
    }
  }
  out << '\n';
}

std::string describe(const Side& side) {
  constexpr std::size_t kMostListed = 6;
  std::string text = std::to_string(side.kept.size());
  if (!side.kept.empty() && side.kept.size() <= kMostListed) {
    for (const Token id : side.kept) text += (id == side.kept[0] ? " [" : " ") + std::to_string(id);
    text += "]";
  }
  return side.within_margin ? text : text + " (wrong)";
}

void print_findings(std::ostream& out, const Cells& cells, const Route& first,
                    const Route& second) {
  for (const Cell* cell : cells) {
    if (cell->verdict == Verdict::same || (cell->in_grid() && cell->verdict == Verdict::floor)) {
      continue;
    }
    out << "\n  " << name_of(cell->verdict) << ": " << cell->item.description() << "\n    "
        << first.name << " keeps " << describe(cell->first) << ", " << second.name << ' '
        << describe(cell->second) << ", double precision " << cell->expected_count;
  }
  out << '\n';
}

}  // namespace

std::string summary_of(const Report& report) {
  std::ostringstream out;
  const auto count_in_grid = [&](auto matches) {
    return report.count([&](const Cell& cell) { return cell.in_grid() && matches(cell); });
  };
  const std::size_t grid = count_in_grid([](auto&) { return true; });
  out << report.subject.name << " on " << report.device << ": ";
  if (!report.trusted()) out << "a control cell differs, so this audit cannot be trusted; ";
  out << count_in_grid(differs) << " of " << grid << " grid cells differ ("
      << count_in_grid([](auto& cell) { return cell.verdict == Verdict::floor; })
      << " by a dropped min_keep floor), and " << report.count(differs) - count_in_grid(differs)
      << " of " << report.cells.size() - grid << " others; "
      << report.count([](auto& cell) { return cell.verdict == Verdict::rounding; })
      << " are rounding, and " << report.count([](auto& cell) { return cell.on_host; })
      << " ran on the host alone.\n";
  return out.str();
}

std::string text_of(const Report& report) {
  Cells all;
  for (const Cell& cell : report.cells) all.push_back(&cell);
  const std::vector<Route>& routes = report.subject.routes;
  std::ostringstream out;
  out << "A grid shows the tokens kept, as first/second where the sets differ. * is a "
         "difference.\n";
  for (std::size_t route = 1; route < routes.size(); ++route) {
    out << '\n' << routes[0].name << " against " << routes[route].name;
    out << (routes[route].on_device ? " on " + report.device : "") << '\n';
    const Cells cells = select(all, [&](auto& cell) { return cell.route == route; });
    const Cells grid = select(cells, [](auto& cell) { return cell.in_grid(); });
    for (const Cells& part : runs_by(grid, [](auto& cell) { return cell.sampler(); })) {
      print_grid(out, part);
    }
    print_suites(out, cells);
    print_findings(out, cells, routes[0], routes[route]);
  }
  return out.str() + '\n' + summary_of(report);
}

}  // namespace tokendraw::audit
