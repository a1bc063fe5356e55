task: medevalkit_slake
class: !function medtasks.harness.task.MedTask
medtasks:
  variant_of: medevalkit_vqa_rad
  title: SLAKE (MedEvalKit)
  summary: SLAKE's English and Chinese test questions, as MedEvalKit asks and marks them
  scorer: published.SlakeScorer
  sources: [slake]
  arguments: {count: 2094}
