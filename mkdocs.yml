site_name: recwiz_tok
# Links then work when the pages are opened from a folder.
use_directory_urls: false

theme:
  name: material
  # The theme's fonts would come from another host.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/redial.md
      - tutorials/shop.md
      - tutorials/recwizard.md
  - Your data:
      - data.md
      - logs.md
      - catalogs.md
      - updates.md
      - graphs.md
      - linking.md
      - audit.md
  - Training:
      - tokenizer.md
      - prepare.md
      - recipes.md
      - training.md
      - huggingface.md
      - inspect.md
      - scale.md
      - vocab.md
  - Using a model:
      - serving.md
      - generation.md
      - metrics.md
  - Background:
      - glossary.md
      - differences.md
      - architecture.md
      - formats.md
      - performance.md
  - API reference:
      - reference/tokenizer.md
      - reference/data.md
      - reference/training.md
      - reference/serving.md
      - reference/fields.md
      - reference/vocab.md
      - reference/tools.md
      - reference/errors.md
