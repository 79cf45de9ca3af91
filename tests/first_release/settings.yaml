classes: [Bile duct, Portal tract]
encoder: test_resnet
pretrained: false
network_def#encoder_options: {out_indices: [0, 1]}
network_def#width: 8
network_def#rates: [1, 4]
network_def#decoder_widths: [8]
network_def#shared_encoder: true
mpp: 2.0
patch_px: 64
tile_px: 128
halo_px: 16
shortcuts: []
thresholds: [0.6]
epochs: 1
steps_per_epoch: 150
batch_size: 4
learning_rate: 0.02
encoder_rate_factor: 1.0
dice_weight: 1.0
mixed_precision: false
