//! From cgroup paths to the names of containers, pods and units.
