task: med_mim_coreference
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: med_mim
  title: Med-MIM co-reference
  summary: which of several images a statement is about
  citation: Yang et al., Medical Large Vision Language Models with Multi-Image Visual Ability, arXiv:2505.19031, 2025
  version: 2
  fidelity: partly reconstructed
  hooks: med_mim.MedMim
  arguments: {part: coreference}
  scorer: closed_or_open.ClosedOrOpenScorer
  metrics: [closed_acc, closed_exact, open_word_recall, open_rouge_l, open_judge]
  sources: [med_mim, embed, lumiere, pmc_15m]
  group_weight: closed_acc
