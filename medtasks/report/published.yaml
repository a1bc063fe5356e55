# The rows of `--published`. A column is a task or a group, and a metric. `options` must be as given.
- name: MedEvalKit
  source: >-
    assets/mm_eval.png of alibaba-damo-academy/MedEvalKit at 9b12e3b. Its code's judge is gpt-4.1-2025-04-14, and which
    commit made the table is unknown.
  columns:
    - [medevalkit_mmmu_med, accuracy]
    - [medevalkit_vqa_rad, accuracy]
    - [medevalkit_slake, accuracy]
    - [medevalkit_path_vqa, accuracy]
    - [medevalkit_pmc_vqa, accuracy]
    - [medevalkit_omnimedvqa, accuracy]
    - [medevalkit_medxpertqa_mm, accuracy]
    - [medevalkit, accuracy]
  rows:
    Lingshu-7B: [54.0, 67.9, 83.1, 61.9, 56.3, 82.9, 26.7, 61.8]
    Qwen2.5-VL-7B: [50.6, 64.5, 67.2, 44.1, 51.9, 63.6, 22.3, 52.0]
    MedGemma-4B-IT: [43.7, 72.5, 76.4, 48.8, 49.9, 69.8, 22.3, 54.8]

- name: MedGemma
  source: MedGemma 1.5's model card. How it read and normalised the replies is unpublished, so ours is a reconstruction.
  columns:
    - [medgemma_slake, token_f1]
    - [medgemma_slake, closed_accuracy]
    - [medgemma_vqa_rad, token_f1]
    - [medgemma_vqa_rad, closed_accuracy]
  rows:
    MedGemma 1 4B: [72.3, 87.6, 49.9, 69.1]
    MedGemma 1.5 4B: [59.7, 82.8, 48.1, 70.2]

- name: LLaVA-Med
  source: >-
    images/llava_med_vqa.png of microsoft/LLaVA-Med at b9a98a7. Its test files are unreleased, and its copy of PathVQA
    has another number of closed questions than the hub's.
  columns:
    - [llava_med_vqa_rad, open_recall]
    - [llava_med_vqa_rad, closed_accuracy]
    - [llava_med_slake, open_recall]
    - [llava_med_slake, closed_accuracy]
    - [llava_med_path_vqa, open_recall]
    - [llava_med_path_vqa, closed_accuracy]
  rows:
    LLaVA-Med, tuned on each set: [61.52, 84.19, 83.08, 85.34, 37.95, 91.21]

- name: ReXrank
  source: results/findings_result_iu_xray.csv of rajpurkarlab/ReXrank at b7efa9f. Each entrant brings its own prompt.
  options: {report_section: findings}
  takes_any_prompt: true
  columns:
    - [rexrank_iu_xray, rexrank_bleu]
  rows:
    MoERad-IU: [0.277]
    MAIRA-2: [0.219]
    MedGemma: [0.217]
