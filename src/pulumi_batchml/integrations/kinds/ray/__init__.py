"""KubeRay: RayCluster, RayJob and RayService."""
