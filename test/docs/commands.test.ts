// The manual's command lines, against the command line's own grammar. Nothing is run.
import { attempt } from "es-toolkit";
import { expect, test } from "vitest";
import { program } from "../../src/cli/program.ts";
import { examplesOf, MANUAL, prose, read } from "./pages.ts";

const { scripts } = JSON.parse(read("package.json"));

const subcommand = (command, name) => command.commands.find((one) => one.name() === name);

function disarm(command) {
  command.configureOutput({ writeErr() {} });
  if (command.commands.length === 0) command.action(() => {});
  for (const one of command.commands) disarm(one);
}
disarm(program);

/** What follows `tidemark` in a line, or in the script that it runs. */
function argumentsOf(line) {
  const direct = line.replace(/npm start( --)?/, "tidemark dev").replace(/npm run deploy( --)?/, "tidemark deploy");
  const [, rest] = /(?:^|[ /])tidemark ([^#&|]+)/.exec(direct) ?? [];
  return rest?.match(/"[^"]*"|\S+/g);
}

/** Prose names a command without its arguments, so only its words and flags have to exist. */
function checkMention(words) {
  let command = program;
  for (const word of words) {
    if (word === "--help" || word.startsWith("<")) return;
    if (word.startsWith("--")) {
      if (!command.options.some(({ long }) => long === word)) throw new Error(`There is no flag ${word}.`);
    } else if (command.commands.length > 0) {
      command = subcommand(command, word);
      if (!command) throw new Error(`There is no command ${word}.`);
    }
  }
}

const linesOf = (page) => examplesOf(page, "sh", "console", "ini").flatMap(({ code }) => code.split("\n"));

const spansOf = (page) => [...prose(page).matchAll(/`([^`]+)`/g)].map(([, span]) => span.replaceAll("\n", " "));

/** Such as `run --force`. */
const withProgram = (span) => (/ --/.test(span) && subcommand(program, span.split(" ")[0]) ? `tidemark ${span}` : span);

function refusals(textsOf, check) {
  const all = MANUAL.flatMap((page) => textsOf(page).map((text) => ({ page, text, words: argumentsOf(text) })));
  const commands = all.filter(({ words }) => words);
  expect(commands.length).toBeGreaterThan(30);
  return commands.flatMap(({ page, text, words }) => {
    const [error] = attempt(() => check(words));
    return error ? [`${page}: ${text}: ${error.message}`] : [];
  });
}

test("every command line in an example is accepted", () => {
  expect(refusals(linesOf, (words) => program.parse(words, { from: "user" }))).toEqual([]);
});

test("every command and flag that the prose names exists", () => {
  expect(refusals((page) => spansOf(page).map(withProgram), checkMention)).toEqual([]);
});

test("every npm script that is named exists", () => {
  const named = MANUAL.flatMap((page) => [...read(page).matchAll(/npm run ([\w:]+)/g)].map(([, name]) => name));
  expect(named.length).toBeGreaterThan(10);
  expect(named.filter((name) => !(name in scripts))).toEqual([]);
});
