group: gemex
task: [gemex_open, gemex_closed, gemex_single, gemex_multi]
aggregate_metric_list:
  - {metric: ar_score, weight_by_size: false}
  - {metric: a_score, weight_by_size: false}
  - {metric: v_f1, weight_by_size: false}
  - {metric: v_score, weight_by_size: false}
metadata: {version: 2, title: GEMeX}
