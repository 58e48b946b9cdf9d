// Chains of the drop-in's samplers and of llama.cpp's own, in one program.
#pragma once

#include <dlfcn.h>
#include <llama-cpp.h>

#include <initializer_list>

namespace tokendraw::test {

// llama.cpp's own constructor of that name.
#define STOCK(name) \
  reinterpret_cast<decltype(&llama_sampler_init_##name)>(stock("llama_sampler_init_" #name))
#define OURS(name) llama_sampler_init_##name

inline void* stock(const char* name) {
  Dl_info libllama{};
  dladdr(dlsym(RTLD_DEFAULT, "llama_sampler_init"), &libllama);
  return dlsym(dlopen(libllama.dli_fname, RTLD_NOLOAD | RTLD_LAZY), name);
}

inline llama_sampler_ptr chain_of(std::initializer_list<llama_sampler*> members) {
  llama_sampler_ptr chain(llama_sampler_chain_init({}));
  for (llama_sampler* member : members) llama_sampler_chain_add(chain.get(), member);
  return chain;
}

}  // namespace tokendraw::test
