#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tokendraw/tokendraw.h"

static inline void check(bool holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\nlast error: %s\n", line, what, tokendraw_last_error());
  exit(1);
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == TOKENDRAW_OK)
#define REFUSED(call, cause) \
  CHECK((call) == TOKENDRAW_INVALID && strstr(tokendraw_last_error(), cause) != NULL)
