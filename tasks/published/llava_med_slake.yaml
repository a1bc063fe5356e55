task: llava_med_slake
class: !function medtasks.harness.task.MedTask
medtasks:
  variant_of: llava_med_vqa_rad
  title: SLAKE (LLaVA-Med)
  summary: SLAKE's English test questions, as LLaVA-Med asks and marks them
  sources: [slake]
  arguments: {count: 1061}
