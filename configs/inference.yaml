# Finds the ducts in whole slides, with the objects that `macn.segment` makes.
#   python -m monai.bundle run inference --config_file configs/inference.yaml --model FILE --slides PATH --output_dir D
imports:
  - $import macn
  - $import macn.distributed

model: models/model.pt
slides: null
output_dir: results
mpp: null
threshold: null
formats: []
tracts: null
label_map: {}
stain: auto
device: $macn.machine.best_device()
mixed_precision: true
runtime: auto
shortcuts: true

# MONAI's workflow properties ask for these two.
bundle_root: .
dataset_dir: "@slides"

settings:
  _target_: macn.workflows.settings.checked_settings
  shipped: inference.yaml
loaded:
  _target_: macn.workflows.models.open_model
  name: "@model"
  threshold: "@threshold"
network_def: $@loaded.network

dataset:
  _target_: macn.workflows.segmentation.list_slides
  slides: "@dataset_dir"
  mpp: "@mpp"
  labels: "@tracts"
inferer:
  _target_: macn.inference.SlideInferer
  model: "@loaded"
  device: "@device"
  mixed_precision: "@mixed_precision"
  runtime: "@runtime"
  shortcuts: "@shortcuts"
  progress: true
evaluator:
  _target_: macn.workflows.segmentation.Cohort
  jobs: "@dataset"
  output_dir: "@output_dir"
  model: "@model"
  analyser:
    _target_: macn.workflows.slide_result.SlideAnalyser
    inferer: "@inferer"
    formats: "@formats"
    stain: "@stain"
    label_map: "@label_map"

initialize:
  - "@settings"
  - $macn.distributed.start(@device)
inference:
  - $@evaluator.run()
run: "%inference"
finalize:
  - $macn.distributed.stop()
