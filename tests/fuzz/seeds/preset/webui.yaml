# A preset
temperature: .7
eta_cutoff: 3.0e+0
repetition_penalty: 1.2
repetition_penalty_range: 0
dynamic_temperature: true
dynatemp_low: 0.5
dynatemp_high: 1.5
dry_multiplier: 1
dry_sequence_breakers: '"\n", ":"'
custom_token_bans: 3, 4
stop_token_ids: [2, a]
sampler_priority:
- temperature
- "top_k"
top_k: !!int 5
