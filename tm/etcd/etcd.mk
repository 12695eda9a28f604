# The etcd registry, which libtroth loads when a configuration names it.
