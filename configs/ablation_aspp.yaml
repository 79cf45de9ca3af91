# ASPP in place of DenseASPP. An overlay on train.yaml, after any preset.
network_def#pyramid: aspp
