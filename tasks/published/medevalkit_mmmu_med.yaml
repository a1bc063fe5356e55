task: medevalkit_mmmu_med
class: !function medtasks.harness.task.MedTask
medtasks:
  variant_of: medevalkit_pmc_vqa
  title: MMMU-Med (MedEvalKit)
  summary: the test questions of MMMU's five medical subjects, as MedEvalKit asks and marks them
  scorer: published.MmmuScorer
  sources: [mmmu]
  arguments: {count: 1752}
