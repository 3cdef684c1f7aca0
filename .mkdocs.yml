site_name: bayescv
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Getting started: index.md
  - Which scheme: schemes.md
  - Reading the table: results.md
  - Metrics, classes and weights: metrics.md
  - Families and nested CV: families.md
  - Bayesian models: models/bayesian.md
  - A model built for each fold: models/rebuild.md
  - Forecasts: forecasts.md
  - Gaussian processes and time series: models/dependent-rows.md
  - Predictions: predictions.md
  - A/B tests: ab-tests.md
  - Reports and plots: reports.md
  - Performance: performance.md
  - Methods: methods.md
  - Findings: findings.md
  - API reference: api.md
  - Architecture: architecture.md
  - Changelog: changelog.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_", "!^plan$", "!^among$"]
