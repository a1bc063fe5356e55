task: gemex_single
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: gemex
  title: GEMeX single-choice
  summary: single-choice questions on chest radiographs, with a reason and boxes
  citation: Liu et al., GEMeX, arXiv:2411.16778, 2024
  version: 2
  fidelity: partly reconstructed
  hooks: gemex.Gemex
  arguments: {form: single}
  scorer: grounded.GroundedScorer
  metrics: [ar_score, a_score, v_score]
  sources: [gemex, mimic_cxr]
  demo_items: 6
