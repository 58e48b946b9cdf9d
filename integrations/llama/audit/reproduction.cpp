#include <map>

#include "audit/audit.h"
#include "audit/source_text.h"
#include "llama_compat.h"

namespace tokendraw::audit {
namespace {

constexpr std::string_view kTemplate = R"source(// @title@
// c++ -std=c++20 @file@ @libraries@ -lggml -lggml-base && ./a.out
#include <ggml-alloc.h>
#include <@header@>

#include <cmath>
#include <cstdio>
#include <map>
#include <vector>

llama_sampler* first_chain() {
@first_source@}

llama_sampler* second_chain() {
@second_source@}

template <class T>
std::vector<T> read(const ggml_tensor* tensor) {
  std::vector<T> values(tensor ? ggml_nelements(tensor) : 0);
  if (tensor) ggml_backend_tensor_get(tensor, values.data(), 0, ggml_nbytes(tensor));
  return values;
}

// Prints and returns the kept tokens with their probabilities. No device means the host.
std::map<int, double> run(const char* name, llama_sampler* chain, const char* device) {
  std::vector<float> logits = {@logits@};
@tail@@history@@clone@  std::vector<int> ids, sampled;
  std::vector<float> probs;
  if (device) {
    ggml_backend_t backend = ggml_backend_init_by_name(device, nullptr);
    ggml_backend_buffer_type_t type = ggml_backend_get_default_buffer_type(backend);
    ggml_context* ctx = ggml_init({1 << 22, nullptr, true});
    ggml_cgraph* graph = ggml_new_graph(ctx);
    ggml_tensor* row = ggml_new_tensor_1d(ctx, GGML_TYPE_F32, logits.size());
    llama_sampler_data out = {row, nullptr, nullptr, nullptr};
    chain->iface->backend_init(chain, type@outputs@);
    chain->iface->backend_apply(chain, ctx, graph, &out);
    for (ggml_tensor* tensor : {out.logits, out.probs, out.sampled, out.candidates}) {
      if (tensor) ggml_build_forward_expand(graph, tensor);
    }
    ggml_backend_alloc_ctx_tensors(ctx, backend);
    ggml_backend_tensor_set(row, logits.data(), 0, ggml_nbytes(row));
    chain->iface->backend_set_input(chain);
    ggml_backend_graph_compute(backend, graph);
    logits = read<float>(out.logits), probs = read<float>(out.probs);
    ids = read<int>(out.candidates), sampled = read<int>(out.sampled);
  }
  std::vector<llama_token_data> data;
  for (int i = 0; i < int(logits.size()); ++i) {
    data.push_back({ids.empty() ? i : ids[i], logits[i], probs.empty() ? 0 : probs[i]});
  }
  llama_token_data_array array = {data.data(), data.size(), -1, false};
  if (sampled.empty()) llama_sampler_apply(chain, &array);

  std::map<int, double> kept;
@collect@  double total = 0;
  for (auto [id, weight] : kept) total += weight;
  std::printf("%s keeps %zu:", name, kept.size());
  for (auto& [id, weight] : kept) {
    weight /= total;
    if (kept.size() <= 64) std::printf(" %d (%.4f)", id, weight);
  }
  std::printf("\n");
  return kept;
}

int main() {
  ggml_backend_load_all();
  auto first = run("@first@", first_chain(), @first_device@);
  auto second = run("@second@", second_chain(), @second_device@);
  std::printf("double precision keeps @count@, the likeliest at @top@\n");
  bool differs = first.size() != second.size() || first.size() != @count@;
  double top = 0;
  for (auto [id, p] : first) {
    differs |= !second.count(id) || std::abs(second[id] - p) > 1e-5;
    top = std::fmax(top, p);
  }
  return differs || std::abs(top - @top@) > 1e-5;
}
)source";

constexpr std::string_view kCollectSelected =
    "  kept[sampled.empty() ? array.data[array.selected].id : sampled[0]] = 1;\n";
constexpr std::string_view kCollectLive = R"(  for (size_t i = 0; i < array.size; ++i) {
    const llama_token_data entry = array.data[i];
    if (entry.logit > -INFINITY) kept[entry.id] = std::exp(double{entry.logit});
  }
)";

std::string substitute(std::string_view text,
                       const std::map<std::string_view, std::string>& values) {
  std::string result;
  for (auto open = text.find('@'); open != std::string_view::npos; open = text.find('@')) {
    const auto close = text.find('@', open + 1);
    result.append(text.substr(0, open)).append(values.at(text.substr(open + 1, close - open - 1)));
    text.remove_prefix(close + 1);
  }
  return result.append(text);
}

std::string tail_source(const Row& row) {
  if (row.tail_size == 0) return "";
  return "  for (long i = logits.size(); i < " + literal(row.size()) +
         "; ++i) {\n    logits.push_back(" + literal(row.tail_top) + " - " +
         literal(row.tail_step) + " * float(i * " + std::to_string(Row::kStride) + " % " +
         literal(row.tail_levels) + "));\n  }\n";
}

std::string history_source(const Case& item) {
  if (item.history.empty()) return "";
  return "  for (int token : {" + list_of(item.history) +
         "}) llama_sampler_accept(chain, token);\n";
}

// The floor and ties are one fault wherever they show. Other verdicts go by what ran last.
std::string kind_of(const Cell& cell) {
  std::string kind(name_of(cell.verdict));
  if (cell.verdict == Verdict::floor || cell.verdict == Verdict::tie) return kind;
  const Request request = cell.item.request();
  if (cell.item.cloned) return kind + "-clone";
  if (cell.item.ending == Ending::greedy) return kind + "-greedy";
  if (request.stages().empty()) return kind + "-draw";
  return kind.append("-").append(tokendraw::name_of(request.stages().back()));
}

Reproduction reproduce(const Report& report, const Cell& cell) {
  const Case& item = cell.item;
  const Route& first = report.subject.routes[0];
  const Route& second = report.subject.routes[cell.route];
  const std::string kind = kind_of(cell);
  const auto device_of = [&](const Route& route) {
    return route.on_device ? '"' + report.device + '"' : "nullptr";
  };
  const std::map<std::string_view, std::string> values{
      {"title", report.subject.name + ", " + kind + ": " + item.description()},
      {"file", kind + ".cpp"},
      {"libraries", report.subject.libraries},
      {"header", report.subject.header},
      {"first", first.name},
      {"second", second.name},
      {"first_source", first.source(item)},
      {"second_source", second.source(item)},
      {"first_device", device_of(first)},
      {"second_device", device_of(second)},
      {"logits", list_of(item.row.listed)},
      {"tail", tail_source(item.row)},
      {"history", history_source(item)},
      {"clone", item.cloned ? "  chain = llama_sampler_clone(chain);\n" : ""},
      {"outputs", llama::kBackendInitTakesOutputs ? ", 1" : ""},
      {"collect", std::string(item.ending == Ending::greedy ? kCollectSelected : kCollectLive)},
      {"count", std::to_string(cell.expected_count)},
      {"top", std::to_string(cell.expected_top_probability)},
  };
  return {values.at("file"), substitute(kTemplate, values)};
}

}  // namespace

std::vector<Reproduction> make_reproductions(const Report& report) {
  const auto size_of_case = [](const Cell* cell) {
    return std::pair(cell->item.request().stages().size(), cell->item.row.size());
  };
  std::map<std::string, const Cell*> smallest;
  for (const Cell& cell : report.cells) {
    if (!is_difference(cell.verdict)) continue;
    const Cell*& best = smallest[kind_of(cell)];
    // The grid's cases are the plainest.
    if (best == nullptr || (!best->in_grid() && size_of_case(&cell) < size_of_case(best))) {
      best = &cell;
    }
  }
  std::vector<Reproduction> reproductions;
  reproductions.reserve(smallest.size());
  for (const auto& [kind, cell] : smallest) reproductions.push_back(reproduce(report, *cell));
  return reproductions;
}

}  // namespace tokendraw::audit
