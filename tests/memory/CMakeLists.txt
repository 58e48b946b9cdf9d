# The thread sanitizer has an operator new of its own.
if(NOT TOKENDRAW_SANITIZE STREQUAL thread)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  tokendraw_test(memory ${sources})
endif()
