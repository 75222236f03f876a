// Which `memlint` to start, and with which environment variables. Nothing is run to find out.

import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";

export interface Workspace {
  folders: string[];
  isTrusted: boolean;
}

const PROGRAM = process.platform === "win32" ? "memlint.exe" : "memlint";

/** The program that `memlint.path` names. Throws if it cannot be used. */
export function namedProgram(setting: string, workspace: Workspace): string {
  const expanded = setting.replace(/^~(?=[/\\])/, () => os.homedir());
  const program = path.resolve(workspace.folders[0] ?? os.homedir(), expanded);
  if (!isAllowed(program, workspace)) {
    throw new Error(`The setting memlint.path names ${program}, which is in a folder that is not trusted.`);
  }
  if (!isProgram(program)) {
    throw new Error(`The setting memlint.path names ${program}, which is not a program.`);
  }
  return program;
}

/** The first `memlint` in the Python environment, or else on PATH. */
export function findProgram(prefix: string | undefined, workspace: Workspace): string | undefined {
  const scriptFolders = prefix ? [path.join(prefix, "bin"), path.join(prefix, "Scripts")] : [];
  return [...scriptFolders, ...absoluteEntries(process.env.PATH)]
    .map((folder) => path.join(folder, PROGRAM))
    .find((program) => isProgram(program) && isAllowed(program, workspace));
}

export function serverVariables(workspace: Workspace): NodeJS.ProcessEnv {
  // The server runs git in the project, where an entry such as `.` would find the project's own `git`.
  const programs = absoluteEntries(process.env.PATH).filter((folder) => isAllowed(folder, workspace));
  // Trusted or not, a project's `click.py` must not take the place of the library.
  const modules = absoluteEntries(process.env.PYTHONPATH).filter((folder) => !isInside(folder, workspace));
  // Windows spells it `Path`.
  const others = Object.entries(process.env).filter(([name]) => name.toUpperCase() !== "PATH");
  return {
    ...Object.fromEntries(others),
    PATH: programs.join(path.delimiter) || undefined,
    PYTHONPATH: modules.join(path.delimiter) || undefined,
  };
}

function absoluteEntries(searchPath = ""): string[] {
  return searchPath.split(path.delimiter).filter((entry) => path.isAbsolute(entry));
}

function isAllowed(file: string, workspace: Workspace): boolean {
  return workspace.isTrusted || !isInside(file, workspace);
}

/** True if it lies in a workspace folder, as written or once links are followed. */
function isInside(file: string, workspace: Workspace): boolean {
  return workspace.folders.some((folder) => contains(folder, file) || contains(physical(folder), physical(file)));
}

function contains(folder: string, file: string): boolean {
  const relative = path.relative(folder, file);
  return relative.split(path.sep)[0] !== ".." && !path.isAbsolute(relative);
}

function physical(file: string): string {
  return fs.existsSync(file) ? fs.realpathSync(file) : file;
}

function isProgram(file: string): boolean {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}
