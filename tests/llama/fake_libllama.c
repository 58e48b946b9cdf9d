// A libllama with just what the drop-in probes. Macros choose its interface:
//   GRAPHS     whether it has backend sampling
//   COPY       whether it has llama_sampler_copy
//   SHIFT      how many unknown entries follow `name` in llama_sampler_i
//   PENALTIES  how many parameters precede the window of the penalties
//   DRY        how many precede DRY's allowed length
#include <stdlib.h>

typedef struct sampler sampler;
typedef void* (*entry)(sampler*, sampler*);
struct sampler {
  entry* iface;
  void* ctx;
};

sampler* llama_sampler_init(entry* iface, void* ctx) {
  sampler* made = malloc(sizeof(sampler));
  *made = (sampler){iface, ctx};
  return made;
}

const char* llama_sampler_name(sampler* s) { return s->iface[0](s, 0); }
void llama_sampler_accept(sampler* s) { s->iface[SHIFT + 1](s, 0); }
void llama_sampler_apply(sampler* s) { s->iface[SHIFT + 2](s, 0); }
void llama_sampler_reset(sampler* s) { s->iface[SHIFT + 3](s, 0); }
void llama_sampler_clone(sampler* s) { s->iface[SHIFT + 4](s, 0); }
void llama_sampler_free(sampler* s) {
  if (s->iface[SHIFT + 5]) s->iface[SHIFT + 5](s, 0);
  free(s);
}
#if COPY
void llama_sampler_copy(sampler* from, sampler* to) { to->iface[SHIFT + 11](from, to); }
#endif
#if GRAPHS
void llama_set_sampler(void) {}
#endif
void llama_log_get(void) {}

static void* name(sampler* s, sampler* unused) { return s->ctx; }
static sampler* with_window(int window) {
  static entry entries[16] = {name};
  return llama_sampler_init(entries, window != 0 ? "on" : "?off");
}

sampler* llama_sampler_init_penalties(int a, int b, int c) {
  return with_window((int[]){a, b, c}[PENALTIES]);
}
sampler* llama_sampler_init_dry(void* vocab, int a, int b, int c, int d) {
  return with_window((int[]){b, c, d}[DRY]);
}

int call_own_constructor(void) {
  return llama_sampler_name(llama_sampler_init_penalties(1, 1, 1))[0] == 'o' ? 43 : 0;
}
