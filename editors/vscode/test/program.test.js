// Which program is started, and that an untrusted folder has no say in it.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, test } = require("node:test");

const { findProgram, namedProgram, serverVariables } = require("../dist/program");

const root = fs.mkdtempSync(path.join(os.tmpdir(), "memlint-"));
const project = path.join(root, "project");
const ownEnvironment = path.join(project, ".venv");
const ownProgram = install(ownEnvironment);
const toolsProgram = install(path.join(root, "project tools"));
const [ownFolder, toolsFolder] = [ownProgram, toolsProgram].map((program) => path.dirname(program));
const trusted = { folders: [project], isTrusted: true };
const untrusted = { folders: [project], isTrusted: false };

after(() => fs.rmSync(root, { recursive: true }));

function install(prefix) {
  const program = path.join(prefix, "bin", "memlint");
  fs.mkdirSync(path.dirname(program), { recursive: true });
  fs.writeFileSync(program, "", { mode: 0o755 });
  return program;
}

test("the selected environment comes before PATH", () => {
  process.env.PATH = toolsFolder;
  assert.equal(findProgram(ownEnvironment, trusted), ownProgram);
  assert.equal(findProgram(root, trusted), toolsProgram);
  process.env.PATH = root;
  assert.equal(findProgram(undefined, trusted), undefined);
});

test("an untrusted folder's program is passed over, also behind a link", () => {
  const link = path.join(root, "link");
  fs.symlinkSync(ownFolder, link);
  process.env.PATH = [ownFolder, link, toolsFolder].join(path.delimiter);
  assert.equal(findProgram(ownEnvironment, untrusted), toolsProgram);
  assert.equal(serverVariables(untrusted).PATH, toolsFolder);
});

test("the setting reaches into the folder only if that is trusted", () => {
  assert.equal(namedProgram(".venv/bin/memlint", trusted), ownProgram);
  assert.throws(() => namedProgram(".venv/bin/memlint", untrusted), /not trusted/);
  assert.equal(namedProgram(toolsProgram, untrusted), toolsProgram);
  assert.throws(() => namedProgram(".venv", trusted), /not a program/);
});

test("the server gets no relative search paths, and imports nothing from the folder", () => {
  process.env.PATH = ["", ".", toolsFolder].join(path.delimiter);
  process.env.PYTHONPATH = ["", "src", project, toolsFolder].join(path.delimiter);
  const { PATH, PYTHONPATH } = serverVariables(trusted);
  assert.deepEqual([PATH, PYTHONPATH], [toolsFolder, toolsFolder]);
});
