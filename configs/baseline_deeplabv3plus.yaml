# DeepLabv3+ on the detail patch alone. An overlay on train.yaml, after any preset.
network_def:
  _target_: macn.networks.Baseline
  architecture: deeplabv3plus
  num_classes: $len(@class_names)
  encoder: "@encoder"
  pretrained: "@pretrained"
  frozen_norm: "@frozen_norm"
