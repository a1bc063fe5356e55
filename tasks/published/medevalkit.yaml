group: medevalkit
task:
  - medevalkit_mmmu_med
  - medevalkit_vqa_rad
  - medevalkit_slake
  - medevalkit_path_vqa
  - medevalkit_pmc_vqa
  - medevalkit_omnimedvqa
  - medevalkit_medxpertqa_mm
aggregate_metric_list:
  - {metric: accuracy, weight_by_size: false}
  - {metric: unjudged_accuracy, weight_by_size: false}
  - {metric: medtasks_accuracy, weight_by_size: false}
metadata: {version: 1, title: MedEvalKit}
