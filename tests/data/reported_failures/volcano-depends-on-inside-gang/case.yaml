source: https://github.com/volcano-sh/volcano/issues/2226
symptom: The launcher pod never appears and the workers stay Pending.
cause: The launcher task dependsOn the workers, while minAvailable counts the launcher.
object:
- Job/train
effect: never-starts
still_true: Yes. Volcano v1.15.1 job_controller_actions.go:506 holds the task back and :818 sets minMember to minAvailable;
  the scheduler does not read dependsOn.
difference: From a comment in the thread; the cause is inferred. The same kind of deadlock as mpi-launcher-waits-for-workers,
  through another controller and field.
