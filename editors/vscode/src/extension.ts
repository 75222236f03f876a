// Keeps one `memlint server` running, and starts it again when the choice of program may have changed.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

import { findProgram, namedProgram, serverVariables, type Workspace } from "./program";
import { PythonSelection } from "./python";

const DOCUMENTS = ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({ scheme, language: "python" }));
const HOW_TO_INSTALL =
  'To install it, run "pip install ." in a clone of memlint, with your environment active. ' +
  "The package is torch-memlint, and is not on PyPI; the memlint there is unrelated.";

let client: LanguageClient | undefined;
// Restarts take turns, so that two quick changes cannot leave two servers.
let lastRestart = Promise.resolve();
let isRestartWaiting = false;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("memlint", { log: true });
  const python = new PythonSelection(restart, log);

  function restart(): void {
    if (isRestartWaiting) {
      return;
    }
    isRestartWaiting = true;
    lastRestart = lastRestart.then(async () => {
      await stop().catch((error) => log.warn(`The server did not stop in good order: ${error}`));
      isRestartWaiting = false;
      await start(context.extensionPath, python, log).catch((error) => void report(error.message, log));
    });
  }

  context.subscriptions.push(
    log,
    python,
    vscode.commands.registerCommand("memlint.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("memlint.path") && restart()),
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.extensions.onDidChange(() => python.hasAppeared() && restart()),
  );
  restart();
}

export function deactivate(): Promise<void> {
  return lastRestart.then(stop);
}

async function start(ownFolder: string, python: PythonSelection, log: vscode.LogOutputChannel): Promise<void> {
  const workspace: Workspace = {
    folders: vscode.workspace.workspaceFolders?.map((folder) => folder.uri.fsPath) ?? [],
    isTrusted: vscode.workspace.isTrusted,
  };
  const command = await chooseProgram(python, workspace);
  log.info(`Starting ${command} server`);
  // The default working folder is the project, whose files could steer Python or a version manager's shim.
  const options = { cwd: ownFolder, env: serverVariables(workspace) };
  // For a broken install or another program of this name, the client would show a dozen protocol errors.
  await promisify(execFile)(command, ["rule", "MEM101"], { ...options, timeout: 60_000 }).catch((error) => {
    log.error(error.message);
    throw new Error(`${command} does not work as memlint; the Output panel says why. ${HOW_TO_INSTALL}`);
  });
  client = new LanguageClient(
    "memlint",
    { command, args: ["server"], options },
    { documentSelector: DOCUMENTS, outputChannel: log },
  );
  await client.start();
}

async function stop(): Promise<void> {
  const previous = client;
  client = undefined;
  await previous?.dispose();
}

async function chooseProgram(python: PythonSelection, workspace: Workspace): Promise<string> {
  const setting = vscode.workspace.getConfiguration("memlint").get<string>("path");
  if (setting) {
    return namedProgram(setting, workspace);
  }
  const prefix = await python.prefix();
  const program = findProgram(prefix, workspace);
  if (program) {
    return program;
  }
  const places = prefix ? `in ${prefix} or on PATH` : "on PATH";
  const trust = workspace.isTrusted ? "" : " Python environments are searched only in a trusted folder.";
  throw new Error(`memlint was not found ${places}.${trust} ${HOW_TO_INSTALL}`);
}

async function report(problem: string, log: vscode.LogOutputChannel): Promise<void> {
  log.error(problem);
  const choice = await vscode.window.showWarningMessage(problem, "Try Again", "Set Path");
  if (choice === "Try Again") {
    await vscode.commands.executeCommand("memlint.restart");
  } else if (choice === "Set Path") {
    await vscode.commands.executeCommand("workbench.action.openSettings", "memlint.path");
  }
}
