group: llava_med
task:
  - llava_med_vqa_rad
  - llava_med_slake
  - llava_med_path_vqa
aggregate_metric_list:
  - {metric: closed_accuracy, weight_by_size: false}
  - {metric: open_recall, weight_by_size: false}
metadata: {version: 1, title: LLaVA-Med's sets}
