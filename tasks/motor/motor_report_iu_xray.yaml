task: motor_report_iu_xray
class: !function medtasks.harness.task.MedTask
tag: [motor, medtasks_open]
medtasks:
  benchmark: motor
  title: IU-Xray reports
  summary: the findings of an IU-Xray study, from its two images
  citation: Lin et al., MOTOR, arXiv:2304.14204, 2023
  version: 2
  fidelity: partly reconstructed
  hooks: motor.reports.IuXray
  scorer: report.ReportScorer
  metrics: [cider, bleu_1, bleu_2, bleu_3, bleu_4, rouge_l, meteor, finding_f1, finding_f1_macro]
  sources: [iu_xray]
  demo_items: 4
