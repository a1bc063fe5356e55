task: medevalkit_omnimedvqa
class: !function medtasks.harness.task.MedTask
medtasks:
  variant_of: medevalkit_pmc_vqa
  title: OmniMedVQA (MedEvalKit)
  summary: OmniMedVQA's open-access questions, as MedEvalKit asks and marks them
  scorer: published.TaggedOptionsScorer
  sources: [omnimedvqa]
  arguments: {count: 88996}
  demo_items: 8
