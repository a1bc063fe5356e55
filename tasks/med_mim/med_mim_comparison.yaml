task: med_mim_comparison
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: med_mim
  title: Med-MIM comparison
  summary: differences between two images of a patient
  citation: Yang et al., Medical Large Vision Language Models with Multi-Image Visual Ability, arXiv:2505.19031, 2025
  version: 2
  fidelity: partly reconstructed
  hooks: med_mim.MedMim
  arguments: {part: comparison}
  scorer: closed_or_open.ClosedOrOpenScorer
  metrics: [closed_acc, closed_exact, open_word_recall, open_rouge_l, open_judge]
  sources: [med_mim, mimic_cxr, lumiere]
  group_weight: closed_acc
