config:
  batchml:federation:
    karmada: sandbox
    members:
      us-west: {stack: us-west}
      us-east: {stack: us-east}
    teams:
      research: {home: us-west, allowed: [us-east], jobs: [../jobs]}
      vision: {home: us-west}
