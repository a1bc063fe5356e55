task: crossmed_zero_shot
class: !function medtasks.harness.task.MedTask
tag: [crossmed]
medtasks:
  benchmark: crossmed
  title: CrossMed Zero-shot
  summary: Five triplets, with nothing to learn from
  citation: Singh et al., CrossMed, arXiv:2511.11034, 2025
  version: 2
  fidelity: reconstructed
  hooks: crossmed.hooks.CrossMed
  arguments: {condition: zero_shot}
  scorer: mask.MaskScorer
  metrics: [top1_acc, ciou, iou]
  sources: [chexpert, siim_acr, brats2020, mosmed]
  shots: 0
