#include "dropin/front/program.h"

#include <dlfcn.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <span>

#include "dropin/launch.h"
#include "dropin/libllama.h"

namespace tokendraw::front {
namespace {

bool has_tls_flag = false;

// Never destroyed, since the relay's thread runs until the process ends.
const std::string& kept_value_of(const char* variable) {
  const char* value = std::getenv(variable);
  return *new std::string(value != nullptr ? value : "");
}

// glibc gives constructors the program's arguments.
__attribute__((constructor)) void start_up(int argc, char** argv) {
  for (const std::string_view argument : std::span(argv, argc)) {
    has_tls_flag |= argument == "--ssl-key-file" || argument == "--ssl_key_file";
  }
  // A wrapper script may well run other programs before it starts the server.
  if (dropin::is_first_program() && dropin::is_serving() && !is_llama_server() &&
      !default_request().empty()) {
    dropin::refuse(std::string("--request is for llama-server, and ") + program_invocation_name +
                   " is another program");
  }
}

}  // namespace

// Build 9222 has nothing but its name to tell it from llama.cpp's other programs. Later builds have
// the function `llama_server(int, char**)`, under any name.
bool is_llama_server() {
  static const bool is_server = [] {
    if (!dropin::is_serving()) return false;
    std::error_code no_proc;
    const std::string name = std::filesystem::read_symlink("/proc/self/exe", no_proc).filename();
    return name.find("llama-server") != std::string::npos ||
           dlsym(RTLD_DEFAULT, "_Z12llama_serveriPPc") != nullptr;
  }();
  return is_server;
}

bool uses_tls() {
  const char* key = std::getenv("LLAMA_ARG_SSL_KEY_FILE");
  return has_tls_flag || (key != nullptr && *key != '\0');
}

const std::string& default_request() {
  static const std::string& request = kept_value_of(dropin::kRequestVariable);
  return request;
}

const std::string& default_preset() {
  static const std::string& preset = kept_value_of(dropin::kPresetVariable);
  return preset;
}

}  // namespace tokendraw::front
