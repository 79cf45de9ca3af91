# The duct network's encoder learns low-rank adapters. An overlay on train.yaml, after the `fast` preset.
# Its features can't be computed once, so training takes an hour on one core.
adapter_rank: 8
tract_network_def#adapter_rank: 0
network_def#layers: [2, 5, 8]
encoder_rate_factor: 0.4
steps_per_epoch: 800
batch_size: 12
pairs_per_slide: 1500
