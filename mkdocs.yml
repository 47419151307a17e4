site_name: angioflow
site_description: Artery and vein labels from dynamic head CTA, and the models trained on them
# The built pages then also work when they are opened as files.
use_directory_urls: false

theme:
  # The site loads nothing from elsewhere.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Start here:
      - index.md
      - install.md
      - tutorial.md
  - Tasks:
      - Bring your own scans: your-data.md
      - Name and measure vessels: measurements.md
      - Review in the browser: review-app.md
      - Review with commands: review.md
      - Train models and segment CTA: models.md
      - Start with ordinary CTA alone: starter.md
      - Score predictions: evaluation.md
      - Export to DICOM: export.md
      - Measure arteries in black-blood MRI: black-blood.md
      - Prepare black-blood scans and labels: black-blood-input.md
      - Simulate studies: phantom.md
      - Install on Kubernetes: kubernetes.md
      - Operate a cluster: operations.md
      - Plan for a large cohort: scale.md
  - Reference:
      - Commands: commands.md
      - Python API: api.md
      - How labels are made: methods.md
      - How vessels are named: names.md
      - The workspace: workspace.md
      - Accuracy, speed and memory: benchmarks.md
      - Glossary: glossary.md
      - Changelog: changelog.md
  - Development:
      - Architecture: architecture.md
      - Tests: testing.md
