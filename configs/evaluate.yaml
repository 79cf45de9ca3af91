# Scores what inference.yaml would produce.
#   python -m monai.bundle run evaluation --config_file configs/evaluate.yaml --model FILE --manifest M
imports:
  - $import macn
  - $import macn.engine
  - $import macn.networks
  - $import macn.workflows.evaluation

model: models/model.pt
manifest: null
split: null
label_map: $macn.workflows.evaluation.trained_label_map(@loaded)
threshold: null
output_dir: null
device: $macn.machine.best_device()
mixed_precision: true
runtime: auto
shortcuts: true

# MONAI's workflow properties ask for these two.
bundle_root: .
dataset_dir: "@manifest"

settings:
  _target_: macn.workflows.settings.checked_settings
  shipped: evaluate.yaml
loaded:
  _target_: macn.workflows.models.open_model
  name: "@model"
  threshold: "@threshold"
network_def: $@loaded.network

dataset:
  _target_: macn.workflows.evaluation.cases_to_score
  manifest: "@dataset_dir"
  model: "@loaded"
  split: "@split"
  label_map: "@label_map"
inferer:
  _target_: macn.engine.CaseInferer
  inferer:
    _target_: macn.inference.SlideInferer
    model: "@loaded"
    device: "@device"
    mixed_precision: "@mixed_precision"
    runtime: "@runtime"
    shortcuts: "@shortcuts"
    progress: true
key_metric:
  counts_f1:
    _target_: macn.engine.PooledScores
    model: "@loaded"
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: $macn.engine.case_batches(@dataset)
  prepare_batch: $macn.engine.prepare_cases
  network: "@network_def"
  inferer: "@inferer"
  key_val_metric: "@key_metric"
  decollate: false

initialize:
  - "@settings"
  - $macn.distributed.start(@device)
evaluation:
  - _target_: macn.workflows.evaluation.conclude
    scores: $macn.engine.scores_of(@evaluator, @key_metric#counts_f1)
    model: "@loaded"
    cases: "@dataset"
    manifest: "@dataset_dir"
    label_map: "@label_map"
    output_dir: "@output_dir"
    model_name: "@model"
run: "%evaluation"
finalize:
  - $macn.distributed.stop()
