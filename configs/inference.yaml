# Finds the ducts in whole slides, with the objects that `macn.segment` makes.
#   python -m monai.bundle run inference --config_file configs/inference.yaml --model FILE --slides PATH --output_dir D
# No expression here names the package, so that an exported bundle can load its own copy first.
imports:
  - $import macn

model: models/model.pt
slides: null
output_dir: results
mpp: null
threshold: null
formats: []
tracts: null
label_map: {}
stain: auto
device: {_target_: macn.machine.best_device}
mixed_precision: true
runtime: auto
shortcuts: true

# MONAI's workflow properties ask for these two.
bundle_root: .
dataset_dir: "@slides"

checked_keys:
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
  - "@checked_keys"
  - {_target_: macn.distributed.start, device: "@device"}
inference:
  - $@evaluator.run()
run: "%inference"
finalize:
  - {_target_: macn.distributed.stop}
