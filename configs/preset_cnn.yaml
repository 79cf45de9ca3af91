# A compact MACN whose encoder learns too, with no first stage. An overlay on train.yaml.
encoder: efficientnet_b0.ra_in1k
frozen_norm: "@pretrained"
network_def#encoder_options: {out_indices: [0, 1, 2, 3]}
network_def#shared_encoder: true
network_def#width: 64
network_def#rates: [1, 2, 3]
network_def#decoder_widths: [48, 32, 16]

tracts_first: false
mpp: 0.6
patch_px: 128
tile_px: 512
halo_px: 32
gap_px: 3.0
thresholds: [0.3, 0.5, 0.7, 0.85]
validation_mm2: 4.0
shortcuts: [tiles]

epochs: 3
steps_per_epoch: 450
learning_rate: 0.002
encoder_rate_factor: 0.25
freeze_depthwise: true
average_decay: 0.99
dice_weight: 1.0
hard_negative_share: 0.25

view: {_target_: macn.data.RandomView, any_angle: true, zoom: 1.5, stretch: 1.25}
structures: {_target_: macn.data.RandomStructures}
augmentations:
  - _target_: macn.data.RandomTwoColours
    stain: {_target_: macn.data.RandomStain, fade: 2.0, deepen: 1.5, trichrome: 0.15}
  - {_target_: macn.data.RandomScanner, denoise: 0.3}
