# The context features are fused whole, without the centre crop. An overlay on train.yaml, after any preset.
network_def#crop: false
