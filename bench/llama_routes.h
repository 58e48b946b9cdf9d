// A workload's ways through llama.cpp's sampler interface.
#pragma once

#include <optional>
#include <vector>

#include "device/device.h"
#include "report.h"
#include "steppers.h"

namespace tokendraw::bench {

inline const std::string kWithoutTopK =
    R"("top_k": 0, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8)";
inline const std::string kWithPenalties = kDefaultChain + R"(, "repeat_penalty": 1.1)";

enum class Maker : std::uint8_t { llama_cpp, dropin, adapter };

bool has_dropin();

// A sampler that has accepted the workload's prompt. That of llama.cpp and that of the drop-in are
// the chain that llama.cpp's tools build, with its stages that are off.
llama_sampler_ptr make_chain(Maker maker, const Workload& workload);
llama_sampler_ptr clone_chain(Maker maker, const llama_sampler* chain);

// Whole steps by one chain. The workload and the rows must outlive it, and it its contender.
class Route {
 public:
  // With a device, the chain runs in a graph there.
  Route(llama_sampler_ptr chain, const Workload& workload, const Rows& rows,
        const llama::Device* device = nullptr);

  // Throws unless it draws the engine's tokens. It must come before any other step.
  void check();
  // A graph's contender has only the first row, which a model would have left on the device.
  tools::Contender contender();

  [[nodiscard]] llama_sampler* chain() const { return chain_.get(); }

 private:
  Token step(std::size_t row);

  llama_sampler_ptr chain_;
  const Workload& workload_;
  const Rows& rows_;
  std::optional<llama::GraphRunner> graph_;
  std::size_t position_;
};

// Fills this thread's candidate array as llama.cpp does. With a chain, returns its token.
Token draw_from_array(llama_sampler* chain, const Rows& rows, std::size_t row);

void run_llama_cpp_wide(Report& report);

}  // namespace tokendraw::bench
