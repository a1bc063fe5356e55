group: medgemma
task:
  - medgemma_vqa_rad
  - medgemma_slake
aggregate_metric_list:
  - {metric: token_f1, weight_by_size: false}
  - {metric: closed_accuracy, weight_by_size: false}
metadata: {version: 1, title: MedGemma's sets}
