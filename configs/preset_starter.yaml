# What makes a model of the `fast` preset the starter model. An overlay on train.yaml, after that preset.
notices:
  - >-
    This is the starter model, for pre-annotation and fine-tuning only. It was trained on seven model-labelled H&E
    slides; its accuracy on Masson slides is unmeasured.
experiment: MACN starter
