// The environment that is selected in the Python extension, which need not be installed.

import type { PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";

const PYTHON_EXTENSION = "ms-python.python";

export class PythonSelection implements vscode.Disposable {
  private subscription?: vscode.Disposable;

  constructor(
    private readonly onChange: () => void,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  /** The environment's `sys.prefix`. From the first answer on, a new selection is reported to `onChange`. */
  async prefix(): Promise<string | undefined> {
    const extension = vscode.extensions.getExtension<PythonExtension>(PYTHON_EXTENSION);
    // Resolving an environment can run its interpreter, and a folder can bring one along.
    if (!extension || !vscode.workspace.isTrusted) {
      return undefined;
    }
    try {
      const { environments } = await extension.activate();
      this.subscription ??= environments.onDidChangeActiveEnvironmentPath(this.onChange);
      const selected = environments.getActiveEnvironmentPath(vscode.workspace.workspaceFolders?.[0]);
      return (await environments.resolveEnvironment(selected))?.executable.sysPrefix;
    } catch (error) {
      this.log.warn(`The Python extension did not name an environment: ${error}`);
      return undefined;
    }
  }

  /** True if the Python extension is there but not yet followed, as when it was installed just now. */
  hasAppeared(): boolean {
    return !this.subscription && vscode.extensions.getExtension(PYTHON_EXTENSION) !== undefined;
  }

  dispose(): void {
    this.subscription?.dispose();
  }
}
