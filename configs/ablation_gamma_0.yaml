# Focal loss with gamma 0, which is cross-entropy. An overlay on train.yaml, after any preset.
gamma: 0.0
