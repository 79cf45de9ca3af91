# The paper's recipe on a small encoder, for running its study on a CPU. An overlay on train.yaml.
encoder: efficientnet_b0.ra_in1k
frozen_norm: "@pretrained"
network_def#encoder_options: {output_stride: 16}
network_def#width: 64
network_def#rates: [1, 2, 3]
network_def#decoder_widths: [48, 32, 16]

mpp: 0.6
patch_px: 128
tile_px: 256
validation_mm2: 4.0
shortcuts: [tiles]

epochs: 2
steps_per_epoch: 300
learning_rate: 0.003
# At five times this, the last stage of the encoder, with its frozen statistics, soon stops responding to the image.
encoder_rate_factor: 0.03
freeze_depthwise: true
