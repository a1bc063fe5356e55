task: medevalkit_path_vqa
class: !function medtasks.harness.task.MedTask
medtasks:
  variant_of: medevalkit_vqa_rad
  title: PathVQA (MedEvalKit)
  summary: PathVQA's test questions, as MedEvalKit asks and marks them
  sources: [path_vqa]
  arguments: {count: 6719}
