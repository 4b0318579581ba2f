name: in-typescript
description: One gang pool and one team in TypeScript, with ids from another stack.
runtime: nodejs
plugins:
  providers:
    - name: batchml
      path: ../../components
