# The detail branch alone. An overlay on train.yaml, after any preset.
network_def#fusion: none
