// The whole C++ API. The C API is tokendraw.h.
#pragma once

#include "tokendraw/batch.h"
#include "tokendraw/device.h"
#include "tokendraw/head.h"
#include "tokendraw/plan.h"
#include "tokendraw/request.h"
#include "tokendraw/sampler.h"
#include "tokendraw/schema.h"
#include "tokendraw/sequence.h"
#include "tokendraw/settings.h"
#include "tokendraw/speculate.h"
#include "tokendraw/version.h"
#include "tokendraw/vocabulary.h"
#include "tokendraw/watermark.h"
