"""Pipelines as Argo workflows: build them with Hera, submit and follow them."""
