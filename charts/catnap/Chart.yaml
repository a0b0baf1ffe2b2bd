apiVersion: v2
name: catnap
description: Puts idle vLLM pods to sleep, wakes them on a request, and lets models take turns on a GPU
type: application
# make dist sets both versions.
version: 0.0.0-dev
appVersion: dev
keywords: [vllm, gpu, inference, scale-to-zero]
