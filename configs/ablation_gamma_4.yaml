# Focal loss with gamma 4. An overlay on train.yaml, after any preset.
gamma: 4.0
