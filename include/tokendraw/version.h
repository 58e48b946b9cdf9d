/* The version of these headers, for C and C++. The build reads it from here. */
#ifndef TOKENDRAW_VERSION_H
#define TOKENDRAW_VERSION_H

#define TOKENDRAW_VERSION_MAJOR 0
#define TOKENDRAW_VERSION_MINOR 2
#define TOKENDRAW_VERSION_PATCH 0

/* One number that grows with each release: 1.2.3 is 10203. */
#define TOKENDRAW_VERSION \
  (TOKENDRAW_VERSION_MAJOR * 10000 + TOKENDRAW_VERSION_MINOR * 100 + TOKENDRAW_VERSION_PATCH)

#endif
