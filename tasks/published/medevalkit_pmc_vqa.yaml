task: medevalkit_pmc_vqa
class: !function medtasks.harness.task.MedTask
medtasks:
  variant_of: medevalkit_vqa_rad
  title: PMC-VQA (MedEvalKit)
  summary: the test questions of PMC-VQA's second version, as MedEvalKit asks and marks them
  hooks: published.Exams
  scorer: published.OptionsScorer
  metrics: [accuracy, medtasks_accuracy]
  sources: [pmc_vqa]
  arguments: {count: 33430}
