# For a model that learns from H&E and is to meet trichrome. An overlay on train.yaml, after the fast preset.
augmentations:
  - _target_: macn.data.RandomTwoColours
    stain: {_target_: macn.data.RandomStain, fade: 2.0, deepen: 1.5, trichrome: 0.15}
  - {_target_: macn.data.RandomScanner, denoise: 0.3}
