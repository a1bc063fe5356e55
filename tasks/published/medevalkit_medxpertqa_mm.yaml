task: medevalkit_medxpertqa_mm
class: !function medtasks.harness.task.MedTask
medtasks:
  variant_of: medevalkit_pmc_vqa
  title: MedXpertQA-MM (MedEvalKit)
  summary: MedXpertQA's test questions with images, as MedEvalKit asks and marks them
  scorer: published.TaggedOptionsScorer
  sources: [medxpertqa]
  arguments: {count: 2000}
