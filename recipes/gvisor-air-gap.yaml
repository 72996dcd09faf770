# gVisor for nodes that reach no registry. No pod starts without the pause image, so the extension
# carries it.
#
# These are the defaults of containerd 1.7, of 2.0 and 2.1, of 2.2, and of 2.3. Keep the one that
# `containerd config dump | grep sandbox` shows on your nodes, or put yours in their place.
extends: gvisor.yaml
name: gvisor-air-gap

host:
  images:
    - registry.k8s.io/pause:3.8
    - registry.k8s.io/pause:3.10
    - registry.k8s.io/pause:3.10.1
    - registry.k8s.io/pause:3.10.2
