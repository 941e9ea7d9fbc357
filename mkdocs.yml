site_name: randomnet
theme: readthedocs
nav:
  - index.md
  - Tutorial:
      - tutorial/meters.md
      - tutorial/stocks.md
      - tutorial/days.md
      - tutorial/sales.md
      - tutorial/visits.md
      - tutorial/monitoring.md
      - tutorial/examples.md
      - tutorial/regimes.md
  - Manual:
      - input.md
      - command-line.md
      - python.md
      - review.md
      - odd-series.md
      - monitoring.md
      - regimes.md
      - report.md
      - deliverables.md
      - model-file.md
      - scale.md
      - moving-over.md
      - reference.md
  - Background:
      - methods.md
      - benchmarks.md
      - paper.md
      - lstm.md
      - contributing.md
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
