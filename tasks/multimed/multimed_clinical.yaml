task: multimed_clinical
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: multimed
  title: Clinical history and images
  summary: one finding of four, from an IU-Xray study's images and its indication
  citation: Mo and Liang, MultiMed, arXiv:2408.12682, 2024
  version: 1
  fidelity: reconstructed
  hooks: multimed.clinical.Clinical
  sources: [iu_xray]
  scorer: choice.HistoryScorer
