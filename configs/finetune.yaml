# Go on from a trained model, whose network, classes and scale are kept. An overlay on train.yaml, after any preset.
initial_model: null
initial:
  _target_: macn.workflows.models.open_model
  name: "@initial_model"

network_def: $@initial.network
encoder: $@initial.network.arguments['encoder']
classes: $@initial.classes
mpp: $@initial.mpp
patch_px: $@initial.patch_px
tile_px: $@initial.tile_px
halo_px: $@initial.halo_px
min_area_um2: $@initial.min_area_um2
shortcuts: $list(@initial.shortcuts.checks)
model#provenance:
  initial_model_sha256: $@initial.sha256
# Labels of the first class are enough. The others are learned from the slides that have them.
cases#required_classes: $@classes[:1]

epochs: 4
steps_per_epoch: 100
learning_rate: 0.001
