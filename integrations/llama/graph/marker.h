// How the host and the user learn which stages a graph ran.
#pragma once

#include <string>

#include "tokendraw/split.h"

namespace tokendraw::llama {

// A float holds every smaller set exactly.
inline constexpr split::StageSet kUnmarkable = 1 << 24;

// Every candidate gets this probability. The note travels with the row, so it stays true for
// clones, for shared rows and for a sampler that was detached.
inline float marker_of(split::StageSet done) { return -static_cast<float>(done); }

// None for a probability that is no marker.
inline split::StageSet stages_marked(float probability) {
  const bool marked = probability < 0 && probability > marker_of(kUnmarkable);
  return marked ? static_cast<split::StageSet>(-probability) : 0;
}

inline std::string names_of(std::span<const Stage> stages) {
  std::string names;
  for (const Stage stage : stages) names.append(names.empty() ? "" : ", ").append(name_of(stage));
  return names.empty() ? "no stage" : names;
}

inline std::string describe_split(const Request& request, std::size_t in_graph,
                                  const std::string& device) {
  return "the graph on " + device + " takes " + names_of(request.stages().first(in_graph)) +
         "; the host takes " + names_of(request.stages().subspan(in_graph)) + ", and draws";
}

}  // namespace tokendraw::llama
