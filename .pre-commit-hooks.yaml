- id: batchml-check
  name: batchml check
  description: Prove that each gang job can start on the pools and queues in the repository.
  entry: batchml check
  language: python
  types_or: [yaml, json]
  # A job is judged against files that did not change, so args names folders.
  pass_filenames: false
  args: [.]
