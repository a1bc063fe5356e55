task: motor_diagnosis_chestxray14
class: !function medtasks.harness.task.MedTask
tag: [motor, medtasks_open]
medtasks:
  benchmark: motor
  title: ChestX-ray14 diagnosis
  summary: 14 findings on ChestX-ray14's official test list
  citation: Lin et al., MOTOR, arXiv:2304.14204, 2023
  version: 2
  fidelity: partly reconstructed
  hooks: motor.diagnosis.ChestXray14
  scorer: labels.LabelScorer
  metrics: [auroc, f1]
  sources: [nih_chestxray14]
  demo_items: 10
