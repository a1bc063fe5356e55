task: llava_med_vqa_rad
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: llava_med
  title: VQA-RAD (LLaVA-Med)
  summary: VQA-RAD's test questions, as LLaVA-Med asks and marks them
  citation: LLaVA-Med, https://github.com/microsoft/LLaVA-Med, commit b9a98a7
  fidelity: partly reconstructed
  hooks: published.LlavaMed
  scorer: published.LlavaMedScorer
  metrics: [closed_accuracy, open_recall, medtasks_closed_accuracy]
  sources: [vqa_rad]
  arguments: {count: 451}
