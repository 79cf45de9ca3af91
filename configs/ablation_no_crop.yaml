# The context features are fused whole, without the centre crop. An overlay on train.yaml, after any preset.
network_def#crop: false
# Uncropped, the context lies over a larger tile in another way than it did in training.
tile_px: "@patch_px"
