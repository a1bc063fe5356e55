task: medgemma_slake
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: medgemma
  title: SLAKE (MedGemma)
  summary: SLAKE's English test questions, with MedGemma 1.5's prompt and metrics
  citation: MedGemma 1.5 Technical Report, arXiv:2604.05081
  fidelity: partly reconstructed
  hooks: published.MedGemma
  scorer: published.MedGemmaScorer
  metrics: [token_f1, closed_accuracy, medtasks_closed_accuracy]
  sources: [slake]
  arguments: {count: 1061}
