# A compact MACN that trains in minutes on a CPU. An overlay on train.yaml.
encoder: convnext_tiny.fb_in22k_ft_in1k
network_def#encoder_options: {out_indices: [0, 1, 2]}
network_def#shared_encoder: true
network_def#width: 96
network_def#rates: [1, 2, 3]
network_def#decoder_widths: [64, 32, 16]

mpp: 0.6
patch_px: 128
tile_px: 512
halo_px: 32
gap_px: 3.0
validation_mm2: 4.0

epochs: 10
steps_per_epoch: 200
learning_rate: 0.002
encoder_rate_factor: 0.075
freeze_depthwise: true
average_decay: 0.99
dice_weight: 1.0

view: {_target_: macn.data.RandomView, any_angle: true, zoom: 1.5, stretch: 1.25}
augmentations:
  - {_target_: macn.data.RandomStain, fade: 2.0, trichrome: 0.25}
  - {_target_: macn.data.RandomScanner}
