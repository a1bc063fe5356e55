task: medevalkit_vqa_rad
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: medevalkit
  title: VQA-RAD (MedEvalKit)
  summary: VQA-RAD's test questions, as MedEvalKit asks and marks them
  citation: MedEvalKit, https://github.com/alibaba-damo-academy/MedEvalKit, commit 9b12e3b
  fidelity: official
  hooks: published.MedEvalKit
  scorer: published.MedEvalKitScorer
  metrics: [accuracy, unjudged_accuracy, medtasks_accuracy]
  max_gen_toks: 8192
  sources: [vqa_rad]
  arguments: {count: 451}
