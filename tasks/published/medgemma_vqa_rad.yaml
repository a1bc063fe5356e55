task: medgemma_vqa_rad
class: !function medtasks.harness.task.MedTask
medtasks:
  variant_of: medgemma_slake
  title: VQA-RAD (MedGemma)
  summary: Google's balanced test split of VQA-RAD, with MedGemma 1.5's prompt and metrics
  sources: [vqa_rad, vqa_rad_balanced]
  arguments: {count: 735}
