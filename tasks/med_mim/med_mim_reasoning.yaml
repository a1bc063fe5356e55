task: med_mim_reasoning
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: med_mim
  title: Med-MIM reasoning
  summary: one assessment from two mammographic views
  citation: Yang et al., Medical Large Vision Language Models with Multi-Image Visual Ability, arXiv:2505.19031, 2025
  version: 2
  fidelity: partly reconstructed
  hooks: med_mim.MedMim
  arguments: {part: reasoning}
  scorer: closed_or_open.ClosedOrOpenScorer
  metrics: [closed_acc, closed_exact, open_word_recall, open_rouge_l, open_judge]
  sources: [med_mim, embed]
  group_weight: closed_acc
