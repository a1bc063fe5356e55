task: multimed_breast_cancer
class: !function medtasks.harness.task.MedTask
tag: [medtasks_open]
medtasks:
  benchmark: multimed
  title: Breast cancer
  summary: malignant or not, on BreastMNIST's ultrasound images
  citation: Mo and Liang, MultiMed, arXiv:2408.12682, 2024
  version: 2
  fidelity: reconstructed
  hooks: multimed.images.BreastCancer
  sources: [medmnist]
  demo_items: 12
