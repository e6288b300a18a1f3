apiVersion: v2
name: picket
description: A sharded, transactional key-value database on a bucket, which etcd's clients can use
type: application
version: 0.1.0
# For a preStop hook that sleeps with no shell in the image.
kubeVersion: ">=1.30.0-0"
