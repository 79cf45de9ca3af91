# Concatenation in place of attention. An overlay on train.yaml, after any preset.
network_def#fusion: concatenation
