# Focal loss with gamma 3. An overlay on train.yaml, after any preset.
gamma: 3.0
