// What the C API's opaque handles hold.
#pragma once

#include "tokendraw/tokendraw.h"
#include "tokendraw/tokendraw.hpp"

struct tokendraw_vocabulary {
  tokendraw::Vocabulary value;
};

struct tokendraw_request {
  tokendraw::Request value;
  std::vector<tokendraw::Request::Inactive> inactive = value.inactive();
};

struct tokendraw_sequence {
  tokendraw::Sequence value;
};

struct tokendraw_sampler {
  tokendraw::Sampler value;
  std::string simd{value.simd()};
  std::vector<tokendraw::BatchRow> batch = std::vector<tokendraw::BatchRow>(1);
  std::vector<tokendraw::Draft> drafts = std::vector<tokendraw::Draft>(1);
};

struct tokendraw_batch {
  tokendraw::Batch value;
};

struct tokendraw_planned {
  tokendraw::PlannedSampler value;
};

struct tokendraw_head {
  tokendraw::Head value;
};
