site_name: bayes-decontam
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - Quick start: index.md
  - Reading a result: results.md
  - Questions:
      - judges.md
      - risks.md
      - audits.md
      - clean-classes.md
      - classifier.md
      - positive-unlabelled.md
      - signal.md
      - demixing.md
      - partial-labels.md
      - crowds.md
  - Background:
      - model.md
      - truth-model.md
      - identifiability.md
      - own-models.md
      - cleanlab.md
      - architecture.md
  - Reference:
      - inputs.md
      - scores.md
      - clusters.md
      - many-classes.md
      - plots.md
      - command-line.md
      - api.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/example.md
      - benchmarks/real_labels.md
      - benchmarks/real_classifiers.md
      - benchmarks/real_training.md
      - benchmarks/judges.md
      - benchmarks/real_crowds.md
      - benchmarks/truth_prior.md
      - benchmarks/accuracy.md
      - benchmarks/leaks.md
      - benchmarks/hard_classes.md
      - benchmarks/planted_flips.md
      - benchmarks/calibration.md
      - benchmarks/kappa.md
      - benchmarks/scorer.md
      - benchmarks/near_copies.md
      - benchmarks/risks.md
      - benchmarks/clean_classes.md
      - benchmarks/classifier.md
      - benchmarks/signal.md
      - benchmarks/demixing.md
      - benchmarks/weak_labels.md
      - benchmarks/speed.md
      - benchmarks/truth_speed.md
      - benchmarks/cluster.md
      - benchmarks/many_classes.md
      - benchmarks/imagenet.md
