# Both stages on a frozen DINOv2, which trains in minutes on a CPU. An overlay on train.yaml.
classes: []
encoder: vit_small_patch14_dinov2.lvd142m
network_def:
  _target_: macn.networks.FrozenMACN
  num_classes: $len(@class_names)
  encoder: "@encoder"
  encoder_weights: "@encoder_weights"
  pretrained: "@pretrained"
  fusion: none
  adapter_rank: "@adapter_rank"
  patch_px: "@patch_px"
tracts_first: true

mpp: 0.5
patch_px: 224
tile_px: 224
halo_px: 28
passes: 2
shortcuts: []

min_area_um2: 120.0
class_rules:
  Bile duct: {min_confidence: 0.8}
  Ductule: {min_confidence: 0.7}
  Artery: {min_confidence: 0.75}
  Portal tract: {min_confidence: 0.75, tube_bonus: 0.12}
  Central vein: {min_confidence: 0.65}
tube_bonuses: [0.2, 0.3]
confidences: [0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9]

epochs: 1
steps_per_epoch: 1200
batch_size: 16
learning_rate: 0.002
weight_decay: 0.05
dice_weight: 0.5

train#dataset#sampler#objects: 0.35
train#dataset#sampler#look_alikes: 0.2
train#dataset#sampler#surroundings: 0.29
train#dataset#sampler#tissue: 0.12
train#dataset#sampler#anywhere: 0.04
view: {_target_: macn.data.RandomView, any_angle: true, zoom: 1.35, stretch: 1.2}
structures: {_target_: macn.data.RandomStructures, infiltrate: 0.18, duct: 0.08, thinning: 0.1}
augmentations: "%tract_dataset#augmentations"
