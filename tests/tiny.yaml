# A network small enough to train in seconds, with nothing to download.
encoder: resnet10t
pretrained: false
network_def#encoder_options: {out_indices: [0, 1, 2]}
network_def#width: 16
network_def#rates: [1, 2]
network_def#decoder_widths: [16, 8]
network_def#shared_encoder: true
mpp: 1.5
patch_px: 64
tile_px: 128
halo_px: 16
shortcuts: []
epochs: 2
steps_per_epoch: 3
batch_size: 4
learning_rate: 0.01
encoder_rate_factor: 1.0
dice_weight: 1.0
hard_negative_share: 0.1
average_decay: 0.9
