// A suite is one file in this folder, one line here and one call in main.cpp.
#pragma once

#include "report.h"

namespace tokendraw::bench {

void run_recorded(Report& report);
void run_chains(Report& report);
void run_hostile_rows(Report& report);
void run_worst_inputs(Report& report);
void run_wide(Report& report);
void run_history(Report& report);
void run_dry(Report& report);
void run_logprobs(Report& report);
void run_steering(Report& report);
void run_start_up(Report& report);
void run_llama_cpp(Report& report);
void run_head(Report& report);
void run_verification(Report& report);
void run_acceptance(Report& report);
void run_unchanged_text(Report& report);

}  // namespace tokendraw::bench
