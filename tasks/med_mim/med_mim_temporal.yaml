task: med_mim_temporal
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: med_mim
  title: Med-MIM temporal
  summary: change over a patient's visits
  citation: Yang et al., Medical Large Vision Language Models with Multi-Image Visual Ability, arXiv:2505.19031, 2025
  version: 2
  fidelity: partly reconstructed
  hooks: med_mim.MedMim
  arguments: {part: temporal}
  scorer: closed_or_open.ClosedOrOpenScorer
  metrics: [closed_acc, closed_exact, open_word_recall, open_rouge_l, open_judge]
  sources: [med_mim, lumiere, embed]
  group_weight: closed_acc
