"""The Coscheduling plugin of scheduler-plugins, as a second kube-scheduler."""
