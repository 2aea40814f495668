apiVersion: v2
name: ktally
description: Performance counters and CPU waits of every container, for Prometheus
type: application
version: 0.1.0
appVersion: 0.1.0
