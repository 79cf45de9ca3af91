# Data-parallel training, one process a GPU (or several on a CPU). An overlay on train.yaml, after all others.
#   torchrun --nproc-per-node 4 -m monai.bundle run training \
#     --config_file "['configs/train.yaml','configs/multi_gpu_train.yaml']" --manifest M --output_dir D
network:
  _target_: macn.distributed.data_parallel
  # The optimiser puts the network on its device and freezes layers, which must come before it is wrapped.
  _requires_: "@optimizer"
  network: $@average.trained

+initialize:
  - $macn.distributed.start(@device)
finalize:
  - $macn.distributed.stop()
