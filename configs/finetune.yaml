# Go on from a trained model, whose networks, classes, scale and thresholds are kept.
# An overlay on train.yaml, after any preset.
initial_model: null
# One copy is trained. The other stays as it is, to be compared with.
initial:
  _target_: macn.workflows.training.open_initial_model
  name: "@initial_model"
parent: "%initial"

network_def: $@initial.network
encoder: $@initial.network.arguments['encoder']
classes: $@initial.classes
mpp: $@initial.mpp
patch_px: $@initial.patch_px
tile_px: $@initial.tile_px
halo_px: $@initial.halo_px
passes: $@initial.passes
first_stage: $macn.workflows.training.inherited_first_stage(@initial, @rules)
min_area_um2: $@initial.rules[@initial.main_class].min_area_um2
class_rules: {}
thresholds: []
tube_bonuses: []
rules#inherited: $@initial.all_rules
shortcuts: $macn.workflows.training.inherited_shortcuts(@initial)
# Labels of the main class are enough. The others are learned from the slides that have them.
cases#required_classes: $[@initial.main_class]

epochs: 2
steps_per_epoch: 200
learning_rate: 0.001
