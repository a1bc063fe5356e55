task: crossmed_zero_overlap
class: !function medtasks.harness.task.MedTask
tag: [crossmed]
medtasks:
  benchmark: crossmed
  title: CrossMed Zero-Overlap
  summary: Five triplets, learning from triplets that share no element with the target
  citation: Singh et al., CrossMed, arXiv:2511.11034, 2025
  version: 2
  fidelity: reconstructed
  hooks: crossmed.hooks.CrossMed
  arguments: {condition: zero_overlap}
  scorer: mask.MaskScorer
  metrics: [top1_acc, ciou, iou]
  sources: [chexpert, siim_acr, brats2020, mosmed]
  shots: 2
  demo_items: 5
