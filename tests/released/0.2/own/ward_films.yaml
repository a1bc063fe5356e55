task: ward_films
class: !function medtasks.harness.task.MedTask
medtasks:
  hooks: table.Table
  sources: [ward]
  arguments:
    table: labels.csv
    kind: choice
    question: What does this radiograph show?
    patient_column: mrn
    attribute_columns: [sex]
