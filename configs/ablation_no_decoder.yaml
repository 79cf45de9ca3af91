# The fused features are classified and enlarged, with no decoder. An overlay on train.yaml, after any preset.
network_def#decoder_widths: []
