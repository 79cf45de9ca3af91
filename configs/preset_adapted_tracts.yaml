# The first stage learns low-rank adapters. That lets it be half as deep, and look at a coarser scale.
# An overlay on train.yaml, after the `fast` preset, and after `adapted` if that is given too.
tract_network_def#adapter_rank: 8
tract_network_def#layers: [1, 3, 5]
tract_mpp: 1.6
tract_patch_px: 168
tract_pairs_per_slide: 900
tract_batch_size: 6
look_above: {Portal tract: 0.4, Central vein: 0.7}
encoder_rate_factor: 0.5
