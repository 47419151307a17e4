apiVersion: v2
name: angioflow
description: Artery and vein labels from dynamic head CTA, retrained models and dashboards, on Argo Workflows
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
