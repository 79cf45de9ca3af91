# The paper's model and loss. docs/training.md explains each setting.
#   python -m monai.bundle run training --config_file configs/train.yaml --manifest M --output_dir D
imports:
  - $import macn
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
thresholds: [0.5]
min_area_um2: 30.0
shortcuts: [tiles, screen, int8]

# Training
encoder: resnet101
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
val_interval: 1
seed: 0

# Machine and tracking
device: $macn.networks.best_device()
mixed_precision: true
workers: null
experiment: MACN
run_name: null

# MONAI's workflow properties ask for these two.
bundle_root: .
dataset_dir: "@manifest"

settings:
  _target_: macn.workflows.settings.checked_settings
  shipped: train.yaml

cases:
  _target_: macn.data.load_cases
  manifest: "@dataset_dir"
  classes: "@classes"
  splits: [train, val]
  label_map: "@label_map"
split:
  _target_: macn.data.split_cases
  cases: "@cases"
  share: "@validation_share"
  max_mm2: "@validation_mm2"
view:
  _target_: macn.data.RandomView
structures: null
augmentations: []

network_def:
  _target_: macn.networks.MACN
  num_classes: $len(@classes)
  encoder: "@encoder"
  pretrained: "@pretrained"
  frozen_norm: "@frozen_norm"
  patch_px: "@patch_px"
network: "@network_def"
average:
  _target_: macn.engine.WeightAverage
  trained: "@network_def"
  decay: "@average_decay"
model:
  _target_: macn.networks.Model
  network: $@average.network
  classes: $list(@classes)
  mpp: "@mpp"
  patch_px: "@patch_px"
  tile_px: "@tile_px"
  halo_px: "@halo_px"
  min_area_um2: "@min_area_um2"

loss:
  _target_: macn.engine.FocalLoss
  gamma: "@gamma"
  dice_weight: "@dice_weight"
optimizer:
  _target_: macn.engine.adamw
  network: "@network_def"
  device: "@device"
  learning_rate: "@learning_rate"
  encoder_rate_factor: "@encoder_rate_factor"
  weight_decay: "@weight_decay"
  freeze_depthwise: "@freeze_depthwise"

hard_negatives:
  _target_: macn.engine.HardNegatives
  share: "@hard_negative_share"
scores:
  _target_: macn.engine.PooledScores
  model: "@model"
  thresholds: "@thresholds"
checkpoints:
  _target_: macn.engine.Checkpoints
  output_dir: "@output_dir"
  model: "@model"
  average: "@average"
  hard_negatives: "@hard_negatives"
  scores: "@scores"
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
  manifest: "@dataset_dir"
  settings: "@settings"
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
  batches:
    _target_: macn.engine.StepBatches
    batch_size: "@batch_size"
    hard_negatives: "@hard_negatives"
    seed: "@seed"
  dataloader:
    _target_: macn.engine.pair_loader
    dataset: "@train#dataset"
    batches: "@train#batches"
    device: "@device"
    workers: "@workers"
  inferer:
    _target_: macn.engine.MixedPrecisionInferer
    enabled: "@mixed_precision"
  # In the order in which they act.
  handlers:
    - _target_: macn.engine.CosineSchedule
    - _target_: ValidationHandler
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
    loss_function: "@loss"
    inferer: "@train#inferer"
    train_handlers: $[@train#batches, @hard_negatives, @average, *@train#handlers, @checkpoints, @mlflow_run]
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
    whole_slide_tiles: false
    inferer:
      _target_: macn.inference.SlideInferer
      model: "@model"
      device: "@device"
      mixed_precision: "@mixed_precision"
  key_metric:
    val_iou: "@scores"
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataset"
    prepare_batch: $macn.engine.prepare_cases
    network: $@model.network
    inferer: "@validate#inferer"
    key_val_metric: "@validate#key_metric"
    decollate: false

initialize:
  - "@settings"
  - $monai.utils.set_determinism(seed=@seed)
# The split comes first, so that a faulty manifest is reported before any weights are fetched.
training:
  - "@split"
  - $macn.workflows.training.fit(@train#trainer, @mlflow_run, @shortcut_check)
run: "%training"
