task: rexrank_iu_xray
class: !function medtasks.harness.task.MedTask
medtasks:
  benchmark: rexrank
  title: IU-Xray (ReXrank)
  summary: the findings of ReXrank's IU-Xray studies, under its BLEU
  citation: ReXrank, https://github.com/rajpurkarlab/ReXrank, commit 8152f99
  fidelity: partly reconstructed
  hooks: published.Rexrank
  scorer: published.RexrankScorer
  metrics: [rexrank_bleu, bleu_2, finding_f1]
  sources: [iu_xray, rexrank]
