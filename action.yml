name: memlint
description: Annotates the lines that waste GPU memory, and compares a job's peak with the base branch's

inputs:
  check:
    description: Whether to run `memlint check` and annotate its findings.
    default: "true"
  check-args:
    description: Options and paths for `memlint check`. They are quoted as in a shell, and nothing is expanded.
    default: ""
  estimate:
    description: What follows `memlint estimate`, such as `--gpu t4 train.py`, quoted likewise. Empty for no estimate.
    default: ""
  python:
    description: The training environment's interpreter or folder. Nothing is installed there.
    default: python3
  base:
    description: The branch, tag or commit to compare with. By default that of the pull request or the merge queue.
    default: ""
  max-increase:
    description: Fail if the peak rose by more than this share or size, such as `5%` or `200MiB`.
    default: ""
  allow-unknown:
    description: Whether an `unknown` estimate only warns.
    default: "false"
  working-directory:
    description: The folder in which memlint runs, and from which the other inputs' paths start.
    default: .

runs:
  using: composite
  steps:
    # -I keeps the project's files and PYTHONPATH out of memlint's own imports. The training script still gets both.
    - name: Install memlint
      id: install
      shell: bash
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/memlint.XXXXXX")
        # pip builds in the source folder, which may be part of the user's checkout.
        mkdir "$folder/source"
        cp -R "$GITHUB_ACTION_PATH"/{pyproject.toml,README.md,memlint,rules} "$folder/source"
        # A job sets these for its training environment.
        unset PIP_CONSTRAINT PIP_NO_DEPS PIP_PREFIX PIP_PYTHON PIP_ROOT PIP_TARGET PIP_USER PYTHONPATH
        case $INPUT_ESTIMATE in
          *.prototxt* | *.solver*) extras='[caffe]' ;;
          *.m | *.m[![:alnum:]]*) extras='[matlab]' ;;
          *) extras= ;;
        esac
        python3 -I -m venv "$folder/venv"
        cd "$folder/source"
        "$folder/venv/bin/python" -I -m pip install --quiet --disable-pip-version-check ".$extras"
        echo "python=$folder/venv/bin/python" >> "$GITHUB_OUTPUT"
      env:
        INPUT_ESTIMATE: ${{ inputs.estimate }}

    - name: Run memlint
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: |
        "$MEMLINT_PYTHON" -I "$GITHUB_ACTION_PATH/action.py"
      env:
        MEMLINT_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_CHECK_ARGS: ${{ inputs.check-args }}
        INPUT_ESTIMATE: ${{ inputs.estimate }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_MAX_INCREASE: ${{ inputs.max-increase }}
        INPUT_ALLOW_UNKNOWN: ${{ inputs.allow-unknown }}
