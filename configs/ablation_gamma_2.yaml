# Focal loss with gamma 2. An overlay on train.yaml, after any preset.
gamma: 2.0
