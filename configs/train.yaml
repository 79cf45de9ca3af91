# The paper's model and loss. docs/training.md explains each setting.
#   python -m monai.bundle run training --config_file configs/train.yaml --manifest M --output_dir D
imports:
  - $import macn
  - $import macn.data
  - $import macn.engine
  - $import macn.networks
  - $import macn.workflows.training

# Data
manifest: null
output_dir: models
classes: [Bile duct]
label_map: {}
validation_share: 0.2
validation_mm2: 20.0

# Patches and tiles
mpp: 0.25
patch_px: 256
tile_px: 256
halo_px: 32
gap_px: 0.0
passes: 1
shortcuts: [tiles, int8]

# From outlines to objects
min_area_um2: 30.0
class_rules: {}
thresholds: []
confidences: []
tube_bonuses: []

# The first stage, which is trained beside the duct network if `classes` has portal tracts
tracts_first: "@pretrained"
tract_encoder: vit_small_patch14_dinov2.lvd142m
tract_encoder_weights: null
tract_mpp: 1.25
tract_patch_px: 224
tract_pairs_per_slide: 400
# By default it is `batch_size`, which is also the most that it can be.
tract_batch_size: null
# The duct network runs where the first stage gives one of these classes more than this probability.
look_above: {Portal tract: 0.3, Central vein: 0.3}

# Training
encoder: resnet101
# Of a frozen encoder: see preset_fast.yaml.
encoder_weights: null
adapter_rank: 0
pretrained: true
frozen_norm: false
epochs: 40
steps_per_epoch: 500
batch_size: 8
learning_rate: 0.001
encoder_rate_factor: 0.1
weight_decay: 0.01
freeze_depthwise: false
average_decay: 0.0
gamma: 1.0
dice_weight: 0.0
hard_negative_share: 0.0
pairs_per_slide: 800
val_interval: 1
seed: 0

# Machine and tracking
device: $macn.machine.best_device()
mixed_precision: true
workers: null
experiment: MACN
run_name: null
notices: []

# MONAI's workflow properties ask for these two.
bundle_root: .
dataset_dir: "@manifest"

settings:
  _target_: macn.workflows.settings.checked_settings
  shipped: train.yaml

# The model that is fine-tuned: see finetune.yaml.
parent: null

class_names: $macn.data.classes_to_learn(@classes, @dataset_dir, @label_map)
tract_classes: $macn.engine.first_stage_classes(@class_names, @tracts_first)
rules:
  _target_: macn.classes.class_rules
  classes: "@class_names"
  min_area_um2: "@min_area_um2"
  changes: "@class_rules"
cases:
  _target_: macn.data.load_cases
  manifest: "@dataset_dir"
  classes: "@class_names"
  splits: [train, val]
  label_map: "@label_map"
split:
  _target_: macn.data.split_cases
  cases: "@cases"
  share: "@validation_share"
  max_mm2: "@validation_mm2"
  history: $macn.engine.history_of(@parent)
view:
  _target_: macn.data.RandomView
structures: null
augmentations: []

tract_network_def:
  _target_: macn.networks.FrozenMACN
  _disabled_: $not @tract_classes
  num_classes: $len(@tract_classes)
  encoder: "@tract_encoder"
  encoder_weights: "@tract_encoder_weights"
  fusion: none
  fine_skip: false
  patch_px: "@tract_patch_px"
  adapter_rank: "@adapter_rank"
first_stage:
  _target_: macn.networks.Model
  _disabled_: $not @tract_classes
  network: "@tract_network_def"
  classes: "@tract_classes"
  mpp: "@tract_mpp"
  patch_px: "@tract_patch_px"
  tile_px: "@tract_patch_px"
  halo_px: 14
  rules: "@rules"
  look_above: "@look_above"
tract_dataset:
  _target_: macn.data.PairDataset
  sampler:
    _target_: macn.data.PointSampler
    cases: $@split.train
    focus: Portal tract
    objects: 0.45
    look_alikes: 0.1
    surroundings: 0.0
    tissue: 0.38
    anywhere: 0.07
  mpp: "@tract_mpp"
  patch_px: "@tract_patch_px"
  seed: "@seed"
  view: {_target_: macn.data.RandomView, any_angle: true, zoom: 1.35, stretch: 1.2}
  augmentations:
    - _target_: macn.data.RandomMasson
      stain: {_target_: macn.data.RandomStain, fade: 1.8, deepen: 1.5}
    - {_target_: macn.data.RandomDirt}
    - {_target_: macn.data.RandomScanner, tone: 1.3, denoise: 0.25}

network_def:
  _target_: macn.networks.MACN
  num_classes: $len(@class_names)
  encoder: "@encoder"
  pretrained: "@pretrained"
  frozen_norm: "@frozen_norm"
  patch_px: "@patch_px"
model:
  _target_: macn.networks.Model
  network: "@network_def"
  classes: "@class_names"
  mpp: "@mpp"
  patch_px: "@patch_px"
  tile_px: "@tile_px"
  halo_px: "@halo_px"
  passes: "@passes"
  rules: "@rules"
  first_stage: "@first_stage"
stages: $macn.engine.stages_to_train(macn.engine.as_trained_on(@model, @split, @parent, @notices), @split)
average:
  _target_: macn.engine.WeightAverage
  stages: "@stages"
  decay: "@average_decay"
network: $@average.trained

loss:
  _target_: macn.engine.FocalLoss
  gamma: "@gamma"
  dice_weight: "@dice_weight"
optimizer:
  _target_: macn.engine.adamw
  networks: $@average.trained
  device: "@device"
  learning_rate: "@learning_rate"
  encoder_rate_factor: "@encoder_rate_factor"
  weight_decay: "@weight_decay"
  freeze_depthwise: "@freeze_depthwise"

hard_negatives:
  _target_: macn.engine.HardNegatives
  model: "@model"
  share: "@hard_negative_share"
scores:
  _target_: macn.engine.PooledScores
  model: $@average.model
  thresholds: "@thresholds"
  confidences: "@confidences"
  tube_bonuses: "@tube_bonuses"
checkpoints:
  _target_: macn.engine.Checkpoints
  output_dir: "@output_dir"
  best:
    _target_: macn.engine.BestModel
    scores: "@scores"
    split: "@split"
    parent: "@parent"
    device: "@device"
    mixed_precision: "@mixed_precision"
  average: "@average"
  hard_negatives: "@hard_negatives"
  split: "@split"
  settings: "@settings"
mlflow_run:
  _target_: macn.engine.Tracking
  checkpoints: "@checkpoints"
  split: "@split"
  settings: "@settings"
  experiment: "@experiment"
  run_name: "@run_name"
shortcut_check:
  _target_: macn.workflows.training.ShortcutCheck
  names: "@shortcuts"
  split: "@split"
  device: "@device"

train:
  dataset:
    _target_: macn.data.PairDataset
    sampler:
      _target_: macn.data.PointSampler
      cases: $@split.train
    mpp: "@mpp"
    patch_px: "@patch_px"
    seed: "@seed"
    view: "@view"
    augmentations: "@augmentations"
    gap_px: "@gap_px"
    structures: "@structures"
  pairs:
    _target_: macn.engine.StagePairs
    stages: "@stages"
    pairs: "@train#dataset"
    first_stage_pairs: "@tract_dataset"
    pairs_per_slide: "@pairs_per_slide"
    first_stage_pairs_per_slide: "@tract_pairs_per_slide"
    device: "@device"
    mixed_precision: "@mixed_precision"
    workers: "@workers"
  batches:
    _target_: macn.engine.StepBatches
    batch_size: "@batch_size"
    hard_negatives: "@hard_negatives"
    seed: "@seed"
  dataloader:
    _target_: macn.engine.pair_loader
    pairs: "@train#pairs"
    batches: "@train#batches"
  inferer:
    _target_: macn.engine.MixedPrecisionInferer
    enabled: "@mixed_precision"
  # In the order in which they act.
  handlers:
    - _target_: macn.engine.CosineSchedule
    - _target_: ValidationHandler
      validator: "@validate#evaluator"
      interval: "@val_interval"
    - _target_: macn.engine.ValidateLastEpoch
      validator: "@validate#evaluator"
      interval: "@val_interval"
    - _target_: macn.engine.Progress
      scores: "@scores"
  trainer:
    _target_: SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    epoch_length: "@steps_per_epoch"
    train_data_loader: "@train#dataloader"
    network: "@network"
    optimizer: "@optimizer"
    prepare_batch:
      _target_: macn.engine.prepare_stages
      _mode_: callable
      first_stage_batch_size: "@tract_batch_size"
    loss_function:
      _target_: macn.engine.StageLosses
      loss: "@loss"
      model: "@model"
      parent: "@parent"
      mixed_precision: "@mixed_precision"
    inferer: "@train#inferer"
    train_handlers: $[@train#pairs, @train#batches, @hard_negatives, @average, *@train#handlers, @checkpoints, @mlflow_run]
    amp: $macn.networks.needs_fp16(@device, @mixed_precision)
    non_blocking: true
    optim_set_to_none: true
    decollate: false

validate:
  dataset:
    _target_: macn.engine.case_batches
    cases: $@split.validation
  inferer:
    _target_: macn.engine.CaseInferer
    inferer:
      _target_: macn.inference.SlideInferer
      model: $@average.model
      device: "@device"
      mixed_precision: "@mixed_precision"
  key_metric:
    val_counts_f1: "@scores"
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataset"
    prepare_batch: $macn.engine.prepare_cases
    network: $@average.model.network
    inferer: "@validate#inferer"
    key_val_metric: "@validate#key_metric"
    decollate: false

initialize:
  - "@settings"
  - $macn.machine.usable_device(@device)
  - $monai.utils.set_determinism(seed=@seed)
# The split comes first, so that a faulty manifest is reported before any weights are fetched.
training:
  - "@split"
  - $macn.workflows.training.fit(@train#trainer, @mlflow_run, @shortcut_check)
run: "%training"
