#pragma once

#include "model/model.h"

namespace tokendraw::test {

// distilgpt2 in Q8_0, loaded once for each program.
inline const tools::Model& model() {
  static const tools::Model loaded(TOKENDRAW_MODEL, tools::Model::Load::weights);
  return loaded;
}

}  // namespace tokendraw::test
