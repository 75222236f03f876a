- id: memlint
  name: memlint
  description: Find GPU memory pitfalls in the staged files
  entry: memlint check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
  verbose: true # so that notes show, though they do not fail
- id: memlint-all
  name: memlint (whole project)
  description: Check every file, since an edit in one can cause a finding in another
  entry: memlint check
  language: python
  types_or: [python, jupyter]
  pass_filenames: false
  require_serial: true
  verbose: true
