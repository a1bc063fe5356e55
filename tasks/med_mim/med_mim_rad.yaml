task: med_mim_rad
class: !function medtasks.harness.task.MedTask
tag: [medtasks_open]
medtasks:
  benchmark: med_mim
  title: Med-MIM RAD
  summary: two or three of VQA-RAD's images (held out)
  citation: Yang et al., Medical Large Vision Language Models with Multi-Image Visual Ability, arXiv:2505.19031, 2025
  version: 2
  fidelity: partly reconstructed
  hooks: med_mim.MedMim
  arguments: {part: rad}
  scorer: closed_or_open.ClosedOrOpenScorer
  metrics: [closed_acc, closed_exact, open_word_recall, open_rouge_l, open_judge]
  sources: [med_mim, vqa_rad]
  group_weight: closed_acc
  demo_items: 5
