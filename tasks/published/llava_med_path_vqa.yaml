task: llava_med_path_vqa
class: !function medtasks.harness.task.MedTask
medtasks:
  variant_of: llava_med_vqa_rad
  title: PathVQA (LLaVA-Med)
  summary: PathVQA's test questions, as LLaVA-Med asks and marks them
  sources: [path_vqa]
  arguments: {count: 6719}
